// Calls down a tree of functions by a random path that changes every few microseconds. Only `chain_ab` calls `chain_aba`
// and `chain_abb`, and so on.
// Every call goes through a new closure and allocates. With "churn", the functions are compiled afresh all the time.
const vm = require("vm");
const DEPTH = 4;
let state = 1;
globalThis.random = () => (state = (Math.imul(state, 1103515245) + 12345) >>> 0) >>> 16;
globalThis.kept = new Array(20000);

function source(path) {
	const call = path.length < DEPTH ? `(random() & 1 ? make_${path}a : make_${path}b)(n)(n + 1)` : "n";
	// Its length keeps V8 from inlining the function.
	const padding = "if (n < 0) kept[n] = [n, n + 1, `${n}`];".repeat(20);
	const own = `function make_${path}(m) { return function chain_${path}(n) {
		${padding}
		for (let i = 0; i < 8; i++) kept[random() % (i ? 16 : kept.length)] = [n, m, {i}];
		return ${call} + 1;
	}; }\n`;
	return own + (path.length < DEPTH ? source(path + "a") + source(path + "b") : "");
}

let round = 0;
function compile() {
	return vm.runInThisContext(`(() => { ${source("a")} return make_a; })() // ${round++}`, {filename: "chains.js"});
}

function drive(make) {
	for (const end = Date.now() + 50; Date.now() < end;)
		for (let i = 0; i < 100; i++) make(i)(0);
}

let make = compile();
for (let i = 0; ; i++) {
	drive(make);
	if (i == 3) require("fs").writeSync(1, "ready\n");
	if (process.argv[2] == "churn") make = compile();
	if (globalThis.gc) gc();
}
