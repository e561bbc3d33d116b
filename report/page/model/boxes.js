/* exported Boxes */

/** A trunk goes on while one callee has this much of what its root has. */
const TRUNK_SHARE = 0.95;
/** The frames that lead to a fork tell what it is, so they are not folded. */
const SHOWN_BEFORE_FORK = 2;

/**
 * @typedef {object} Box
 * @property {number} index of its function; 0 for the box of all, and for a trunk
 * @property {number} total
 * @property {?Box} parent
 * @property {number[]} [nodes] the calls that it stands for
 * @property {number[]} [weights] what each of those brings
 * @property {Box[]} [children] heaviest first
 * @property {Box[]} [folded] in a trunk, the boxes that it stands for
 * @property {?Box} [trunk] in a root, the box that stands for its trunk
 */

/** The boxes of a flame graph. A box's children are worked out only when they are asked for. */
class Boxes {
  /**
   * @param {Figures} figures
   * @param {boolean} isInverted
   */
  constructor(figures, isInverted) {
    this.figures = figures;
    this.isInverted = isInverted;
    this.childOfFunction = new Array(figures.profile.functions.length).fill(null);
    /** @type {Box} */
    this.root = { index: 0, total: figures.all, parent: null, nodes: [0], weights: [figures.all] };
  }

  /** @param {Box} box */
  childrenOf(box) {
    if (box.children) return box.children;
    const { self, total, tree } = this.figures;
    const { caller, firstCallee, nextSibling, functionOf } = tree;
    const children = [];
    const add = (node, weight) => {
      const index = functionOf[node];
      if (!node || !weight) return;
      if (!this.childOfFunction[index]) children.push((this.childOfFunction[index] = { index, total: 0, parent: box, nodes: [], weights: [] }));
      const child = this.childOfFunction[index];
      child.total += weight;
      child.nodes.push(node);
      child.weights.push(weight);
    };
    if (!this.isInverted) for (const from of box.nodes) for (let node = firstCallee[from]; node; node = nextSibling[node]) add(node, total[node]);
    else if (box.parent) box.nodes.forEach((node, i) => add(caller[node], box.weights[i]));
    else for (let node = 1; node < tree.count; node++) add(node, self[node]);
    for (const { index } of children) this.childOfFunction[index] = null;
    return (box.children = children.sort((a, b) => b.total - a.total || a.index - b.index));
  }

  /**
   * One box for the frames that nearly all stacks of a root begin with. What branches off them is among its children.
   * Stacks that never fork are all that there is to see, so they lose only the C library's start-up.
   * @param {Box} root
   * @returns {?Box}
   */
  trunkOf(root) {
    if (this.isInverted || root.trunk !== undefined) return root.trunk;
    const { functions, firstStateFrame } = this.figures.profile;
    const chain = [];
    for (let box = root; box?.total >= TRUNK_SHARE * root.total; box = this.childrenOf(box)[0]) chain.push(box);
    const forked = this.childrenOf(chain.at(-1)).reduce((sum, { index, total }) => sum + (index < firstStateFrame ? total : 0), 0);
    const startUp = chain.findIndex(({ index }) => functions[index].name !== "_start" && !/^(libc[.-]|ld-musl)/.test(functions[index].module));
    const folded = chain.slice(0, Math.max(forked > root.total / 2 ? chain.length - SHOWN_BEFORE_FORK : 0, startUp, 0));
    const children = folded.flatMap((box, i) => box.children.filter((child) => child !== folded[i + 1])).sort((a, b) => b.total - a.total);
    return (root.trunk = folded.length > 1 ? { index: 0, total: root.total, parent: this.root, folded, children } : null);
  }

  /** @param {Box} box */
  hashOf(box) {
    const { key } = this.figures.profile.functions[box.index];
    let hash = 0x811c9dc5; // FNV-1a
    for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), 0x1000193);
    return (hash >>> 1).toString(36);
  }

  /**
   * @param {Box} box
   * @returns {string} as in State.zoom
   */
  pathTo(box) {
    const hashes = [];
    for (let each = box; each.parent; each = each.parent) hashes.push(this.hashOf(each));
    return hashes.reverse().join(".");
  }

  /**
   * @param {string} path
   * @returns {Box[]} from the box of all, as far as the path exists
   */
  follow(path) {
    const boxes = [this.root];
    for (const hash of path ? path.split(".") : []) {
      const child = this.childrenOf(boxes.at(-1)).find((each) => this.hashOf(each) === hash);
      if (!child) break;
      boxes.push(child);
    }
    return boxes;
  }
}
