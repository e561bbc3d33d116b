/* exported CallTree, NO_NODE */

/** The node of a row whose stack was left out. */
const NO_NODE = -1;

/**
 * Node 0 is above the roots, and a node follows its caller. A caller may have several nodes of one function: only the
 * flame graph merges them, and only those that it draws, which spares each new shape a hash table of all nodes.
 */
class CallTree {
  /** @param {number} capacity */
  constructor(capacity) {
    this.count = 1;
    this.caller = new Int32Array(capacity);
    this.functionOf = new Int32Array(capacity);
    this.isInlined = new Uint8Array(capacity);
    /** @type {Int32Array} by row */
    this.rowNode = null;
  }

  /**
   * @param {number} caller
   * @param {number} index of a function
   * @param {number} isInlined
   */
  add(caller, index, isInlined) {
    this.caller[this.count] = caller;
    this.functionOf[this.count] = index;
    this.isInlined[this.count] = isInlined;
    return this.count++;
  }

  /**
   * Once all nodes are there: links each to its callees, and marks those with no caller of the same function.
   * @param {number} functionCount
   */
  link(functionCount) {
    const { count, caller, functionOf } = this;
    const firstCallee = (this.firstCallee = new Int32Array(count));
    const nextSibling = (this.nextSibling = new Int32Array(count));
    const isOutermost = (this.isOutermost = new Uint8Array(count));
    for (let node = count - 1; node > 0; node--) {
      nextSibling[node] = firstCallee[caller[node]];
      firstCallee[caller[node]] = node;
    }
    const openCalls = new Int32Array(functionCount);
    for (let node = firstCallee[0]; node; ) {
      isOutermost[node] = openCalls[functionOf[node]]++ ? 0 : 1;
      let next = firstCallee[node];
      for (; !next && node; node = caller[node]) {
        openCalls[functionOf[node]]--;
        next = nextSibling[node];
      }
      node = next;
    }
    return this;
  }
}
