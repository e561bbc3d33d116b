/* global CLASSES, formatBytes, formatTime, shortName */
/* exported Profile */

/**
 * Gives a function that returns the next of the numbers that export/html.c packed.
 * @param {string} text
 */
function unpacker(text) {
  const valueOf = new Uint8Array(128);
  [..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"].forEach((letter, i) => {
    valueOf[letter.charCodeAt(0)] = i;
  });
  let at = 0;
  return () => {
    for (let number = 0, scale = 1; ; scale *= 32) {
      const digit = valueOf[text.charCodeAt(at++)];
      number += (digit & 31) * scale;
      if (!(digit >= 32)) return number;
    }
  };
}

/** @typedef {{from: number, to: number, threads: Uint8Array, states: boolean[]}} Filter */

/** The samples, and what they add up to under a filter. Node 0 is above the roots, and a node follows its caller. */
class Profile {
  /** @param {object} data */
  constructor(data) {
    const next = unpacker(data.numbers);
    this.data = data;
    this.functions = data.functions.map(([name, module, kind, overload]) => ({ name, module, kind, overload }));
    this.threads = data.threads.map(([name, slept]) => ({ name, slept, first: 0, end: 0, running: 0 }));
    this.readNodes(next, data.nodeCount);
    this.wholeNode = new Uint32Array(data.rowCount);
    this.managedNode = new Uint32Array(data.rowCount); // without the native frames
    this.rowThread = new Uint32Array(data.rowCount);
    this.rowState = new Uint8Array(data.rowCount);
    for (let row = 0; row < data.rowCount; row++) {
      this.wholeNode[row] = next();
      this.managedNode[row] = next() || this.wholeNode[row];
      const packed = next();
      this.rowThread[row] = packed >>> 2;
      this.rowState[row] = packed & 3;
    }
    this.canFold = this.managedNode.some((node, row) => node !== this.wholeNode[row]);
    this.rowNode = data.isMostlyManaged ? this.managedNode : this.wholeNode;
    this.readSamples(next, data.sampleCount);
  }

  /**
   * @param {() => number} next
   * @param {number} count
   */
  readNodes(next, count) {
    this.caller = new Uint32Array(count);
    this.functionOf = new Uint32Array(count);
    this.isInlined = new Uint8Array(count);
    this.firstCallee = new Uint32Array(count);
    this.nextSibling = new Uint32Array(count);
    for (let node = 0; node < count; node++) {
      const caller = (this.caller[node] = node - next());
      const packed = next();
      this.functionOf[node] = packed >>> 1;
      this.isInlined[node] = packed & 1;
      if (!node) continue;
      this.nextSibling[node] = this.firstCallee[caller];
      this.firstCallee[caller] = node;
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

  /** @param {number} node */
  classOf(node) {
    return CLASSES[this.isInlined[node] ? 2 : this.functions[this.functionOf[node]].kind];
  }

  /**
   * Sets `self` and `total` for each node. Of a wait, only the part within the range counts.
   * @param {Filter} filter
   */
  select({ from, to, threads, states }) {
    const self = (this.self = new Float64Array(this.caller.length));
    for (let i = 0; i < this.sampleRow.length; i++) {
      const row = this.sampleRow[i];
      const state = this.rowState[row];
      const time = this.sampleTime[i];
      if (!threads[this.rowThread[row]] || !states[state] || time >= to) continue;
      if (state) self[this.rowNode[row]] += Math.max(Math.min(time + this.sampleWeight[i], to) - Math.max(time, from), 0);
      else if (time >= from) self[this.rowNode[row]] += this.sampleWeight[i];
    }
    const total = (this.total = self.slice());
    for (let node = total.length - 1; node > 0; node--) total[this.caller[node]] += total[node];
  }

  /**
   * Visits each node with weight, and tells whether it is the outermost call of its function.
   * @param {(node: number, isOutermost: boolean) => void} visit
   */
  walk(visit) {
    const open = new Uint32Array(this.functions.length);
    for (let node = this.firstCallee[0]; node; ) {
      const isOutermost = !open[this.functionOf[node]]++;
      if (this.total[node]) visit(node, isOutermost);
      let next = this.total[node] ? this.firstCallee[node] : 0;
      for (; !next && node; node = this.caller[node]) {
        open[this.functionOf[node]]--;
        next = this.nextSibling[node];
      }
      node = next;
    }
  }

  /** @returns {{index: number, self: number, total: number}[]} A recursive function counts once for each sample. */
  byFunction() {
    const entries = new Map();
    this.walk((node, isOutermost) => {
      const index = this.functionOf[node];
      if (!entries.has(index)) entries.set(index, { index, self: 0, total: 0 });
      const entry = entries.get(index);
      entry.self += this.self[node];
      if (isOutermost) entry.total += this.total[node];
    });
    return [...entries.values()];
  }

  /**
   * The weight of each caller of the outermost call, and of each callee of the innermost.
   * @param {number} index of a function
   */
  neighbours(index) {
    const callers = new Map();
    const callees = new Map();
    const add = (to, key, weight) => to.set(key, (to.get(key) ?? 0) + weight);
    const lastCallee = new Uint32Array(this.caller.length);
    this.walk((node, isOutermost) => {
      const caller = this.caller[node];
      const isOwn = this.functionOf[node] === index;
      if (isOwn && isOutermost && caller) add(callers, this.functionOf[caller], this.total[node]);
      if (!isOwn) lastCallee[node] = this.functionOf[caller] === index ? this.functionOf[node] : lastCallee[caller];
      if (lastCallee[node] && this.self[node]) add(callees, lastCallee[node], this.self[node]);
    });
    return { callers, callees };
  }

  /**
   * The weight of the stacks that have any of these functions.
   * @param {Uint8Array} isFound by function
   */
  weightWith(isFound) {
    const isInside = new Uint8Array(this.caller.length);
    let weight = 0;
    for (let node = 1; node < isInside.length; node++) {
      isInside[node] = isInside[this.caller[node]] | isFound[this.functionOf[node]];
      if (isInside[node]) weight += this.self[node];
    }
    return weight;
  }
}
