/* global CallTree, formatBytes, formatTime, shortName */
/* exported CLASSES, STATES, Profile */

/** In the order of enum frame_class. Each is also a colour in page.css. */
const CLASSES = ["native", "managed", "inlined", "kernel", "blocked", "other"];

/** In the order of enum thread_state. */
const STATES = [
  { name: "running", label: "Running", heading: "On CPU", colour: "running" },
  { name: "runnable", label: "Waiting for a CPU", heading: "Runnable", colour: "runnable" },
  { name: "blocked", label: "Blocked", heading: "Blocked", colour: "waiting" },
];

/**
 * @typedef {object} FunctionEntry
 * @property {string} name
 * @property {string} module its file's name
 * @property {number} kind an index into CLASSES
 * @property {number} [overload]
 * @property {number} [role] as in enum frame_role
 * @property {string} key names it in the address, so that a link outlasts a new recording
 */

/** @typedef {{name: string, slept: boolean, first: number, end: number, running: number}} Thread `first` and `end` are samples. */

/**
 * Gives a function that returns the next of the numbers that export/html_stacks.c packed.
 * @param {string} text
 */
function unpacker(text) {
  const valueOf = new Uint8Array(128);
  [..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"].forEach((letter, i) => {
    valueOf[letter.charCodeAt(0)] = i;
  });
  const bytes = new TextEncoder().encode(text);
  let at = 0;
  return () => {
    for (let number = 0, scale = 1; ; scale *= 32) {
      const digit = valueOf[bytes[at++]];
      number += (digit & 31) * scale;
      if (!(digit >= 32)) return number;
    }
  };
}

/** What export/html.c wrote. It never changes. A row is all samples of one thread with one stack and state. */
class Profile {
  /** @param {object} data */
  constructor(data) {
    const next = unpacker(data.numbers);
    this.data = data;
    /** @type {Thread[]} */
    this.threads = data.threads.map(([name, slept]) => ({ name, slept, first: 0, end: 0, running: 0 }));
    this.readFunctions();
    this.readNodes(next, next());
    this.readRows(next, next());
    this.readSamples(next, next());
    const sampled = this.threads.filter((thread) => thread.end);
    // If all of them slept, as in a program that hangs, then that is the profile.
    this.sleeperCount = sampled.every((thread) => thread.slept) ? 0 : sampled.filter((thread) => thread.slept).length;
  }

  /** Behind the log's own come [hidden], and the frames that end a stack off the CPU in the flame graph. */
  readFunctions() {
    const { functions, stateFrames } = this.data;
    this.hiddenFunction = functions.length;
    this.firstStateFrame = functions.length + 1;
    /** @type {FunctionEntry[]} */
    this.functions = [
      ...functions.map(([name, module, kind, overload, role]) => ({ name, module, kind, overload, role })),
      { name: "[hidden]", module: "", kind: CLASSES.indexOf("other") },
      ...stateFrames.map((name) => ({ name, module: "", kind: CLASSES.indexOf("blocked") })),
    ];
    /** @type {Map<string, number>} */
    this.functionByKey = new Map();
    this.functions.forEach((entry, index) => {
      entry.key = [entry.name, `${entry.name} in ${entry.module}`, `${entry.name} #${index}`].find((key) => !this.functionByKey.has(key));
      this.functionByKey.set(entry.key, index);
    });
  }

  /**
   * @param {() => number} next
   * @param {number} count
   */
  readNodes(next, count) {
    this.tree = new CallTree(count);
    for (let node = 1; node < count; node++) {
      const caller = node - next();
      const packed = next();
      this.tree.add(caller, packed >>> 1, packed & 1);
    }
  }

  /**
   * @param {() => number} next
   * @param {number} count
   */
  readRows(next, count) {
    this.tree.rowNode = new Int32Array(count);
    this.rowThread = new Uint32Array(count);
    this.rowState = new Uint8Array(count);
    this.rowStateFrame = new Uint32Array(count); // a function, or 0
    for (let row = 0, node = 0; row < count; row++) {
      this.tree.rowNode[row] = node += next();
      const packed = next();
      this.rowThread[row] = packed >>> 2;
      this.rowState[row] = packed & 3;
      const frame = this.rowState[row] && next();
      if (frame) this.rowStateFrame[row] = this.firstStateFrame + frame - 1;
    }
  }

  /**
   * @param {() => number} next
   * @param {number} count
   */
  readSamples(next, count) {
    this.sampleRow = new Uint32Array(count);
    this.sampleTime = new Float64Array(count);
    this.sampleWeight = new Float64Array(count);
    this.duration = this.data.duration || 1;
    for (let i = 0, time = 0, weight = 0; i < count; i++) {
      const row = (this.sampleRow[i] = next());
      const thread = this.threads[this.rowThread[row]];
      if (!thread.end) {
        thread.first = i;
        time = 0;
      }
      thread.end = i + 1;
      this.sampleTime[i] = time += 1000 * next();
      this.sampleWeight[i] = weight = next() || weight;
      if (!this.rowState[row]) thread.running += weight;
      if (time >= this.duration) this.duration = time + 1;
    }
  }

  /** @param {number} weight */
  format(weight) {
    if (["alloc", "live", "peak"].includes(this.data.event)) return formatBytes(weight);
    return this.data.event ? Math.round(weight).toLocaleString("en") : formatTime(weight);
  }

  /** @param {number} index of a function */
  label(index) {
    const entry = this.functions[index];
    return (entry.short ??= shortName(entry.name, entry.overload > 0));
  }
}
