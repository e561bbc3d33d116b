// Calls, allocation and a hash table, as in the other three.
function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

const table = new Map();
for (let i = 0; i < 2000000; i++) table.set("key" + (i % 5000), fibonacci(8 + (i % 3)));
