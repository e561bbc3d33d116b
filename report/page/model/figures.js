/* global NO_NODE, STATES */
/* exported Figures, weighRows */

/** @typedef {{index: number, self: number, total: number, running: number, runnable: number, blocked: number}} FunctionFigures */

/**
 * Of a wait, only the part within the range counts.
 * @param {Profile} profile
 * @param {Range} range
 * @param {boolean[]} hasThread
 * @param {boolean[]} hasState
 */
function weighRows({ threads, rowState, sampleRow, sampleTime, sampleWeight }, { from, to }, hasThread, hasState) {
  const weights = new Float64Array(rowState.length);
  for (const { first, end } of threads.filter((_, index) => hasThread[index])) {
    for (let i = first; i < end && sampleTime[i] < to; i++) {
      const row = sampleRow[i];
      const time = sampleTime[i];
      if (!hasState[rowState[row]]) continue;
      if (rowState[row]) weights[row] += Math.max(Math.min(time + sampleWeight[i], to) - Math.max(time, from), 0);
      else if (time >= from) weights[row] += sampleWeight[i];
    }
  }
  return weights;
}

/** What rows add up to in a tree. As in the report, a wait is self time of the function that waits. */
class Figures {
  /**
   * @param {Profile} profile
   * @param {CallTree} tree
   * @param {Float64Array} weights by row
   */
  constructor(profile, tree, weights) {
    const { count, caller, functionOf, rowNode } = tree;
    this.profile = profile;
    this.tree = tree;
    this.self = new Float64Array(count);
    const selfOf = new Float64Array(profile.functions.length);
    for (let row = 0; row < weights.length; row++) {
      if (!weights[row] || rowNode[row] === NO_NODE) continue;
      const node = profile.rowStateFrame[row] ? caller[rowNode[row]] : rowNode[row];
      this.self[node] += weights[row];
      selfOf[functionOf[node]] += weights[row];
    }
    this.total = new Float64Array(count);
    const [running, runnable, blocked] = STATES.map((_, state) => (state && !profile.data.isWall ? null : this.addState(weights, state)));
    this.all = this.total[0];
    /** @type {FunctionFigures[]} */
    this.functions = [];
    for (let index = 1; index < profile.firstStateFrame; index++) {
      const entry = { index, self: selfOf[index], total: 0, running: running[index], runnable: runnable?.[index] ?? 0, blocked: blocked?.[index] ?? 0 };
      entry.total = entry.running + entry.runnable + entry.blocked;
      if (entry.total) this.functions.push(entry);
    }
  }

  /**
   * Adds one state's rows to each node's total.
   * @param {Float64Array} weights by row
   * @param {number} state
   * @returns {Float64Array} each function's total, in which a recursive one counts once
   */
  addState(weights, state) {
    const { count, caller, functionOf, isOutermost, rowNode } = this.tree;
    const { rowState, functions } = this.profile;
    const ofNode = state ? new Float64Array(count) : this.total;
    const ofFunction = new Float64Array(functions.length);
    for (let row = 0; row < weights.length; row++) if (rowState[row] === state && rowNode[row] !== NO_NODE) ofNode[rowNode[row]] += weights[row];
    for (let node = count - 1; node > 0; node--) {
      ofNode[caller[node]] += ofNode[node];
      if (isOutermost[node]) ofFunction[functionOf[node]] += ofNode[node];
    }
    for (let node = 0; node < count && state; node++) this.total[node] += ofNode[node];
    return ofFunction;
  }

  /**
   * The weight of each caller of the outermost call, and of each callee of the innermost.
   * @param {number} index of a function
   */
  neighbours(index) {
    const { count, caller, functionOf, isOutermost } = this.tree;
    const { self, total } = this;
    const [callers, callees] = [0, 1].map(() => new Float64Array(this.profile.functions.length));
    const lastCallee = new Int32Array(count);
    for (let node = 1; node < count; node++) {
      const from = caller[node];
      if (functionOf[node] !== index) lastCallee[node] = functionOf[from] === index ? functionOf[node] : lastCallee[from];
      else if (isOutermost[node] && from) callers[functionOf[from]] += total[node];
      if (lastCallee[node]) callees[lastCallee[node]] += self[node];
    }
    return { callers, callees };
  }

  /**
   * The weight of the stacks that have any of these functions.
   * @param {Uint8Array} isFound by function
   */
  weightWith(isFound) {
    const { count, caller, functionOf } = this.tree;
    const isInside = new Uint8Array(count);
    let weight = 0;
    for (let node = 1; node < count; node++) {
      isInside[node] = isInside[caller[node]] | isFound[functionOf[node]];
      if (isInside[node] > isInside[caller[node]]) weight += this.total[node];
    }
    return weight;
  }
}
