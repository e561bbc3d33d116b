// Spends its time in outer > middle > leaf, whose loop V8 optimizes while the others stay interpreted for a while.
function leaf() {
  let sum = 0;
  for (let i = 0; i < 5e6; i++) sum += i ^ (sum >> 3);
  return sum;
}

function middle() {
  return leaf() + 1;
}

function waitAWhile() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
}

function outer(seconds) {
  for (const end = Date.now() + 1000 * seconds; Date.now() < end; ) middle();
  waitAWhile();
}

if (isNaN(process.argv[2])) throw new Error("give a number of seconds");
outer(process.argv[2]);
console.log("options", process.env.NODE_OPTIONS, process.execArgv);
