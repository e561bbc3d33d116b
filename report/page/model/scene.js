/* global Boxes, Figures, STATES, findFunctions, hasMixedStack, parseRange, shapeTree, weighRows */
/* exported SHORTEST_AXIS, remember, sceneMaker */

const SHORTEST_AXIS = 10_000; // ns

/**
 * All that follows from a state. A part that a change has no bearing on stays the same object.
 * @typedef {object} Scene
 * @property {State} state
 * @property {?Range} range
 * @property {Range} axis
 * @property {Thread[]} chosenThreads
 * @property {boolean[]} hasThread whether each counts
 * @property {boolean} hasSleepers
 * @property {boolean} canFoldNative
 * @property {boolean} isManaged
 * @property {Figures} figures
 * @property {Boxes} boxes
 * @property {?Uint8Array} isFound by function
 * @property {FunctionFigures[]} listed those of the table, in its order
 * @property {number} chosen a function, or 0
 */

/**
 * Calls the function again only when its arguments differ. Arrays are compared by their items.
 * @template {Function} F
 * @param {F} compute
 * @returns {F}
 */
function remember(compute) {
  const isSame = (a, b) => a === b || (Array.isArray(a) && Array.isArray(b) && a.length === b.length && a.every((item, i) => isSame(item, b[i])));
  let last, result;
  return (...inputs) => {
    if (!isSame(inputs, last)) result = compute(...inputs);
    last = inputs;
    return result;
  };
}

/**
 * @param {Figures} figures
 * @param {?Uint8Array} isFound
 * @param {string} sort
 */
function listFunctions({ profile, functions }, isFound, sort) {
  const [sign, key] = sort.startsWith("-") ? [-1, sort.slice(1)] : [1, sort];
  const valueOf = (entry) => entry[key] ?? profile.functions[entry.index][key];
  const order = (a, b) => (a < b ? -1 : Number(a > b));
  return functions.filter(({ index }) => isFound?.[index] ?? true).sort((a, b) => sign * order(valueOf(a), valueOf(b)) || b.total - a.total || b.self - a.self);
}

/**
 * @param {Profile} profile
 * @returns {(state: State) => Scene}
 */
function sceneMaker(profile) {
  const canFoldNative = hasMixedStack(profile);
  const treeOf = remember((noInline, root, callees, hide, foldRecursion, isManaged) => shapeTree(profile, { noInline, root, callees, hide, foldRecursion, isManaged }));
  const weightsOf = remember((from, to, hasThread, hasState) => weighRows(profile, { from, to }, hasThread, hasState));
  const figuresOf = remember((tree, weights) => new Figures(profile, tree, weights));
  const boxesOf = remember((figures, isInverted) => new Boxes(figures, isInverted));
  const foundOf = remember((search) => findFunctions(profile, search));
  const listedOf = remember(listFunctions);
  const axisOf = remember((text) => {
    const { from = 0, to = Infinity } = parseRange(text) ?? {};
    const end = Math.min(to, profile.duration);
    return end - from >= SHORTEST_AXIS ? { from, to: end } : { from: 0, to: profile.duration };
  });
  return (state) => {
    const range = profile.data.lacksTimes ? null : parseRange(state.time);
    const chosenThreads = profile.threads.filter(({ name }) => state.thread.includes(name));
    // As in the report, a root asks for its stacks in any thread.
    const hasSleepers = state.sleepers || Boolean(state.root || state.callees) || !profile.sleeperCount;
    const hasThread = profile.threads.map((thread) => (chosenThreads.length ? chosenThreads.includes(thread) : hasSleepers || !thread.slept));
    const hasState = STATES.map(({ name }) => !profile.data.isWall || !state.without.includes(name));
    const isManaged = canFoldNative && (state.frames ? state.frames === "managed" : profile.data.isMostlyManaged);
    const tree = treeOf(state.noInline, state.root, state.callees, state.hide, state.foldRecursion, isManaged);
    const figures = figuresOf(tree, weightsOf(range?.from ?? 0, range?.to ?? Infinity, hasThread, hasState));
    const isFound = foundOf(state.search);
    const listed = listedOf(figures, isFound, state.sort);
    const named = profile.functionByKey.get(state.function);
    const chosen = figures.functions.some(({ index }) => index === named) ? named : (listed[0]?.index ?? 0);
    const boxes = boxesOf(figures, state.inverted);
    return { state, range, axis: axisOf(state.axis), chosenThreads, hasThread, hasSleepers, canFoldNative, isManaged, figures, boxes, isFound, listed, chosen };
  };
}
