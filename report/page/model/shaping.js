/* global CallTree, NO_NODE, matcherFor */
/* exported hasMixedStack, shapeTree */

/** As in enum frame_role. */
const ROLE = { folded: 0, kept: 1, managed: 2, otherStack: 3 };
const LONGEST_RECURSION = 8;

/** @typedef {{noInline: boolean, root: string, callees: string, hide: string[], foldRecursion: boolean, isManaged: boolean}} Shaping */

/**
 * If a call of the function would make the stack end in the same sequence twice, the node of the stack without the repeat.
 * @param {CallTree} tree
 * @param {number} from the caller's node
 * @param {number} index of the function
 * @returns {number} otherwise 0
 */
function withoutRepeat({ caller, functionOf }, from, index) {
  for (let length = 1, earlier = from; length <= LONGEST_RECURSION && earlier; length++, earlier = caller[earlier]) {
    if (functionOf[earlier] !== index) continue;
    let same = 1;
    for (let a = from, b = caller[earlier]; same < length && b && functionOf[a] === functionOf[b]; a = caller[a], b = caller[b]) same++;
    if (same === length) return earlier;
  }
  return 0;
}

/**
 * As report/model/shaping.c does it.
 * @param {Profile} profile
 * @param {Shaping} shaping
 * @param {?Uint8Array} isRoot by function
 */
function removeFrames(profile, { noInline, hide, foldRecursion }, isRoot) {
  const { count, caller, functionOf, isInlined, rowNode } = profile.tree;
  const matchers = hide.map((each) => matcherFor(profile, each));
  const isHidden = Uint8Array.from(profile.functions, ({ name, module }) => matchers.some((matches) => matches(name) || (module && matches(module))));
  const tree = new CallTree(count + 1 + rowNode.length);
  const hidden = tree.add(0, profile.hiddenFunction, 0);
  const moved = new Int32Array(count);
  moved[0] = isRoot ? NO_NODE : 0;
  for (let node = 1; node < count; node++) {
    const index = functionOf[node];
    const from = Math.max(moved[caller[node]], 0);
    if ((noInline && isInlined[node]) || (moved[caller[node]] === NO_NODE && !isRoot[index])) moved[node] = moved[caller[node]];
    else if (isHidden[index]) moved[node] = from;
    else moved[node] = (foldRecursion && withoutRepeat(tree, from, index)) || tree.add(from, index, isInlined[node]);
  }
  tree.rowNode = rowNode.map((node) => moved[node] || (node && hidden));
  return tree;
}

/**
 * As report/model/managed.c does it: a stack that has managed frames loses its native ones.
 * @param {CallTree} whole
 * @param {Uint8Array} roles by function
 */
function foldNative({ count, caller, functionOf, isInlined, rowNode }, roles) {
  const tree = new CallTree(2 * count + rowNode.length);
  const shown = new Int32Array(count);
  const bare = new Int32Array(count); // the same stack, if it were to lose its native frames
  const isManaged = new Uint8Array(count);
  for (let node = 1; node < count; node++) {
    const index = functionOf[node];
    const role = roles[index];
    const from = caller[node];
    isManaged[node] = role === ROLE.managed || (role !== ROLE.otherStack && isManaged[from]) ? 1 : 0;
    if (!isManaged[node]) shown[node] = tree.add(shown[from], index, isInlined[node]);
    if (role === ROLE.otherStack) bare[node] = shown[node];
    else bare[node] = role === ROLE.folded ? bare[from] : tree.add(bare[from], index, isInlined[node]);
    if (isManaged[node]) shown[node] = bare[node];
  }
  tree.rowNode = rowNode.map((node) => (node === NO_NODE ? node : shown[node]));
  return tree;
}

/**
 * Whether the managed view differs from the other.
 * @param {Profile} profile
 */
function hasMixedStack({ functions, tree: { count, caller, functionOf, rowNode } }) {
  const mixed = (1 << ROLE.managed) | (1 << ROLE.folded);
  if (!functions.some(({ role }) => role === ROLE.managed)) return false;
  const roles = new Uint8Array(count);
  for (let node = 1; node < count; node++) roles[node] = roles[caller[node]] | (1 << functions[functionOf[node]].role);
  return rowNode.some((node) => (roles[node] & mixed) === mixed);
}

/**
 * The tree that is shown. Each stack off the CPU ends in a frame that says so.
 * @param {Profile} profile
 * @param {Shaping} shaping
 */
function shapeTree(profile, shaping) {
  const { functions, rowStateFrame } = profile;
  const { root, callees } = shaping;
  const matchesRoot = root && matcherFor(profile, root);
  const isRoot = root || callees ? Uint8Array.from(functions, ({ name, key }) => (callees ? key === callees : matchesRoot(name))) : null;
  const roleOf = ({ role = ROLE.kept }, index) => (role === ROLE.folded && isRoot?.[index] ? ROLE.kept : role);
  const shaped = removeFrames(profile, shaping, isRoot);
  const tree = shaping.isManaged ? foldNative(shaped, Uint8Array.from(functions, roleOf)) : shaped;
  for (let row = 0; row < rowStateFrame.length; row++)
    if (rowStateFrame[row] && tree.rowNode[row] !== NO_NODE) tree.rowNode[row] = tree.add(tree.rowNode[row], rowStateFrame[row], 0);
  return tree.link(functions.length);
}
