/* exported formatTime, formatInstant, formatBytes, formatShare, formatRange, parseRange, shortName */

const DEEPEST_TEMPLATE = 32;

/** @typedef {{from: number, to: number}} Range In ns since the start. `to` may be Infinity. */

/** @param {number} ns */
function formatTime(ns) {
  if (ns >= 999.5e6) return `${(ns / 1e9).toFixed(ns >= 1e12 ? 0 : 2)} s`;
  return ns ? `${(ns / 1e6).toFixed(ns < 1e7 ? 1 : 0)} ms` : "0";
}

/**
 * In seconds, with the digits that tell times so far apart from each other. Samples are timed to the microsecond.
 * @param {number} ns
 * @param {number} step
 */
function formatInstant(ns, step) {
  return (ns / 1e9).toFixed(Math.min(Math.max(9 - Math.floor(Math.log10(step)), 0), 6));
}

/**
 * As --time takes it.
 * @param {Range} range
 * @param {number} step
 */
function formatRange({ from, to }, step) {
  return `${formatInstant(from, step)}-${to === Infinity ? "" : formatInstant(to, step)}`;
}

/**
 * @param {string} text FROM-TO, of which either may be left out; each is in seconds, or has a unit
 * @returns {?Range}
 */
function parseRange(text) {
  const ends = text.replace(/\s/g, "").split(/-|–|to/);
  const [from, to] = ends.map((end, i) => {
    const [, number, unit] = /^(\d+\.?\d*|\.\d+)(s|ms|[uµ]s)?$/.exec(end) ?? [];
    return end ? Math.round(number * ({ ms: 1e6, us: 1e3, µs: 1e3 }[unit] ?? 1e9)) : [0, Infinity][i];
  });
  return ends.length === 2 && from < to ? { from, to } : null;
}

/** @param {number} bytes */
function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return `${(part < whole ? Math.min(percent, 99.9) : percent).toFixed(1)}%`;
}

/**
 * Without template arguments, parameters and folders, unless it would then be like another's.
 * @param {string} name
 * @param {boolean} [isOverload]
 */
function shortName(name, isOverload) {
  if (isOverload) return name;
  let short = name.replace(/([ :])\/\S*\//, "$1");
  for (let before = "", depth = 0; short !== before && depth < DEEPEST_TEMPLATE; depth++) {
    before = short;
    short = short.replace(/(?<=[\w\]…])<[^<>]+>/g, "…");
  }
  return short.replace(/(?<=[\w…])…/g, "<…>").replace(/(?<=[\w>]|operator\W{1,3})\([^)].*\)/, "(…)");
}
