// Blocks for some milliseconds under functions that get their names and places in every way.
const vm = require("vm");

function waitHere() {
  require("fs").writeSync(1, "ready\n");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(process.argv[2]));
}

const shifted = vm.runInThisContext("  (function shifted(next) { next(); })", {filename: "shifted.js", lineOffset: 10, columnOffset: 5});
const afterBreaks = vm.runInThisContext("\r\n\r\u2028(function afterBreaks(next) { next(); })", {filename: "breaks" + process.argv.length + ".js"});
const variables = Array.from({length: 100}, (_, i) => `v${i}`).join();
const crowded = vm.runInThisContext(`(function crowded(next) { let ${variables}; next(() => [${variables}]); })`);
const holder = {};
holder.inferred = function () { shifted(() => afterBreaks(() => crowded(waitHere))); };

class Thing {
  constructor() { this.value; }
  get value() { [1].forEach(function größe() { holder.inferred(); }); }
  static *generate() { yield new Thing(); }
}

Thing.generate().next();
