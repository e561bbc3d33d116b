/* global formatShare */
/* exported byId, button, element, fitCanvas, hideTooltip, shareCell, showTooltip, swatch, themeColour */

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

/**
 * @param {string} className
 * @param {string} text
 * @param {?string} label for a screen reader, if the text does not tell what it does
 * @param {(event: MouseEvent) => void} onclick
 */
function button(className, text, label, onclick) {
  return Object.assign(element("button", className, text), { type: "button", ariaLabel: label, onclick });
}

/** @param {string} colour */
function swatch(colour) {
  const made = element("i", "swatch");
  made.style.background = `var(--${colour})`;
  return made;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function shareCell(part, whole) {
  const cell = element("td", "number share", part ? formatShare(part, whole) : "");
  cell.style.setProperty("--share", formatShare(part, whole));
  return cell;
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

function hideTooltip() {
  byId("tooltip").hidden = true;
}
