// Calls, allocation and a hash table, as in work.py.
function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

const table = new Map();
require("readline").createInterface(process.stdin).on("line", () => {
  for (let i = 0; i < 70000; i++) table.set("key" + (i % 5000), fibonacci(8 + (i % 3)));
  console.log("done");
});
