/* exported CLASSES, STATES, byId, element, swatch, formatTime, formatBytes, formatShare, shortName, themeColour, fitCanvas, showTooltip */

/** In the order of enum frame_class. Each is also a colour in page.css. */
const CLASSES = ["native", "managed", "inlined", "kernel", "blocked", "other"];

/** In the order of enum thread_state. */
const STATES = [
  { label: "Running", colour: "running" },
  { label: "Waiting for a CPU", colour: "runnable" },
  { label: "Blocked", colour: "waiting" },
];

/** @param {string} id */
function byId(id) {
  return document.getElementById(id);
}

/**
 * Names go into the page only through this, as text.
 * @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} colour */
function swatch(colour) {
  const made = element("i", "swatch");
  made.style.background = `var(--${colour})`;
  return made;
}

/** @param {number} ns */
function formatTime(ns) {
  if (ns >= 999.5e6) return `${(ns / 1e9).toFixed(ns >= 1e12 ? 0 : 2)} s`;
  return ns ? `${(ns / 1e6).toFixed(ns < 1e7 ? 1 : 0)} ms` : "0";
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
  for (let before = ""; short !== before && short.length < 2000; ) {
    before = short;
    short = short.replace(/(?<=[\w\]…])<[^<>]+>/g, "…");
  }
  return short.replace(/(?<=[\w…])…/g, "<…>").replace(/(?<=[\w>])\([^)].*\)/, "(…)");
}

/** @param {string} name */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * Clears it, and returns a context that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function fitCanvas(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

/**
 * With no lines, it hides.
 * @param {MouseEvent} event
 * @param {...string} lines
 */
function showTooltip(event, ...lines) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines.length;
  tooltip.replaceChildren(...lines.map((line, i) => element("div", i ? "hint" : "", line)));
  tooltip.style.left = "0";
  const below = event.clientY + 16;
  tooltip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 24), 0)}px`;
  tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : event.clientY - tooltip.offsetHeight - 8}px`;
}
