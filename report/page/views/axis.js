/* global SHORTEST_AXIS, byId, fitCanvas, formatInstant, formatRange, hideTooltip, parseRange, remember, themeColour */
/* exported Axis */

const AXIS_HEIGHT = 22;
/** A shorter drag, in pixels, is a click, which clears the range. */
const SHORTEST_DRAG = 3;
const PERCENT_OF_KEY = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity };

/** The timeline's axis, its zoom, and the range, which can be dragged on any plot, typed, or moved by its two ends. */
class Axis {
  /**
   * @param {Profile} profile
   * @param {Store} store
   */
  constructor(profile, store) {
    this.duration = profile.duration;
    this.store = store;
    this.canvas = byId("axis");
    this.fillOnce = remember((state, text) => this.fillField(this.range, text));
    this.listenForDrags(byId("timeline"));
    byId("timeline").addEventListener("wheel", (event) => this.turnWheel(event), { passive: false });
    for (const end of ["from", "to"]) byId(end).addEventListener("keydown", (event) => this.moveEnd(end, event));
    byId("range").addEventListener("change", () => this.takeTypedRange());
    byId("zoom-in").addEventListener("click", () => this.zoom(1 / 2));
    byId("zoom-out").addEventListener("click", () => this.zoom(2));
    byId("earlier").addEventListener("click", () => this.show(this.shown.from - this.span / 2, this.span));
    byId("later").addEventListener("click", () => this.show(this.shown.from + this.span / 2, this.span));
    byId("zoom-to-range").addEventListener("click", () => this.show(this.range.from, this.range.to - this.range.from));
  }

  /** @param {Scene} scene */
  draw({ state, range, axis }) {
    this.shown = axis;
    this.span = axis.to - axis.from;
    this.width = Math.max(this.canvas.parentNode.clientWidth, 1);
    this.step = this.span / this.width; // ns in a pixel
    this.range = { from: Math.min(range?.from ?? 0, this.duration), to: Math.min(range?.to ?? Infinity, this.duration) };
    this.drawTicks();
    this.drawRange(this.range, Boolean(range));
    this.fillOnce(state, range ? state.time : "");
    byId("zoom-to-range").hidden = !range;
    byId("earlier").ariaDisabled = !axis.from;
    byId("later").ariaDisabled = axis.to === this.duration;
    byId("zoom-out").ariaDisabled = this.span === this.duration;
  }

  drawTicks() {
    const context = fitCanvas(this.canvas, this.width, AXIS_HEIGHT);
    const least = Math.max(90 * this.step, 1000);
    const gap = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
    context.fillStyle = themeColour("faint");
    context.font = "11px system-ui, sans-serif";
    for (let time = Math.ceil(this.shown.from / gap) * gap; time < this.shown.to - least / 2; time += gap) {
      const x = Math.round(this.xOf(time));
      context.fillRect(x, AXIS_HEIGHT - 12, 1, 12);
      context.fillText(`${formatInstant(time, gap)} s`, x + 6, AXIS_HEIGHT - 8);
    }
  }

  /**
   * @param {Range} range
   * @param {boolean} isChosen
   */
  drawRange(range, isChosen) {
    const [left, right] = [range.from, range.to].map((time) => Math.min(Math.max(this.xOf(time), 0), this.width));
    for (const [name, pixels] of Object.entries({ plot: this.width, from: left, to: right })) byId("timeline").style.setProperty(`--${name}`, `${pixels}px`);
    byId("shade").hidden = !isChosen;
    for (const end of ["from", "to"])
      Object.assign(byId(end), { ariaValueMax: this.duration / 1e9, ariaValueNow: range[end] / 1e9, ariaValueText: this.format(range[end]) });
  }

  /**
   * @param {Range} range
   * @param {string} text is empty if there is none
   */
  fillField(range, text) {
    Object.assign(byId("range"), { value: text, ariaInvalid: false });
    byId("range-hint").textContent = text ? `${this.format(range.to - range.from)} long` : "or drag";
  }

  /** @param {number} time */
  format(time) {
    return `${formatInstant(time, Math.min(this.step, 1e6))} s`;
  }

  /** @param {number} time */
  xOf(time) {
    return (time - this.shown.from) / this.step;
  }

  /** @param {{clientX: number}} event */
  timeAt({ clientX }) {
    return this.shown.from + Math.min(Math.max(clientX - this.canvas.getBoundingClientRect().left, 0), this.width) * this.step;
  }

  /** @param {Range} range */
  textOf(range) {
    const text = formatRange({ from: range.from, to: range.to < this.duration ? range.to : Infinity }, Math.min(this.step, 1e6));
    return parseRange(text) && (range.from || range.to < this.duration) ? text : "";
  }

  /** @param {HTMLElement} timeline */
  listenForDrags(timeline) {
    let drag = null;
    const rangeOf = (event) => {
      const times = [drag.anchor, this.timeAt(event)];
      return { from: Math.min(...times), to: Math.max(...times) };
    };
    timeline.addEventListener("pointerdown", (event) => {
      if (event.button || !event.isPrimary || !event.target.closest(".plot")) return;
      const otherEnd = { from: this.range.to, to: this.range.from }[event.target.id];
      drag = { anchor: otherEnd ?? this.timeAt(event), isOfEnd: otherEnd !== undefined, x: event.clientX, hasMoved: false };
      timeline.setPointerCapture(event.pointerId);
      hideTooltip();
    });
    timeline.addEventListener("pointermove", (event) => {
      if (!drag || !event.isPrimary) return;
      drag.hasMoved ||= Math.abs(event.clientX - drag.x) >= SHORTEST_DRAG;
      if (!drag.hasMoved) return;
      this.drawRange(rangeOf(event), true);
      this.fillField(rangeOf(event), this.textOf(rangeOf(event)));
    });
    timeline.addEventListener("pointerup", (event) => {
      if (!drag || !event.isPrimary) return;
      if (drag.hasMoved || !drag.isOfEnd) this.store.change({ time: drag.hasMoved ? this.textOf(rangeOf(event)) : "" });
      drag = null;
    });
    // The browser has taken the touch for scrolling.
    timeline.addEventListener("pointercancel", () => {
      drag = null;
      this.store.change({});
    });
  }

  /**
   * @param {"from" | "to"} end
   * @param {KeyboardEvent} event
   */
  moveEnd(end, event) {
    if (!(event.key in PERCENT_OF_KEY) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const distance = PERCENT_OF_KEY[event.key] * (event.shiftKey ? this.step : this.span / 100);
    const [least, most] = end === "from" ? [0, this.range.to - this.step] : [this.range.from + this.step, this.duration];
    this.store.change({ time: this.textOf({ ...this.range, [end]: Math.max(Math.min(this.range[end] + distance, most), least, 0) }) }, end);
  }

  takeTypedRange() {
    const text = byId("range").value.trim();
    const range = parseRange(text);
    if (!text || range?.from < this.duration) return this.store.change({ time: text });
    byId("range").ariaInvalid = true;
    byId("range-hint").textContent = range ? `not applied: the recording ends at ${this.format(this.duration)}` : "not applied: type FROM-TO, as in 1.5-2 or 250ms-";
  }

  /**
   * @param {number} from
   * @param {number} span
   * @param {string} [gesture]
   */
  show(from, span, gesture) {
    const length = Math.min(Math.max(span, 2 * SHORTEST_AXIS), this.duration);
    const start = Math.min(Math.max(from, 0), this.duration - length);
    const range = { from: start, to: from + length < this.duration ? start + length : Infinity };
    this.store.change({ axis: length < 0.999 * this.duration ? formatRange(range, length / 10000) : "" }, gesture);
  }

  /**
   * @param {number} factor by which the span grows
   * @param {number} [fixed] the time that keeps its place
   * @param {string} [gesture]
   */
  zoom(factor, fixed = this.shown.from + this.span / 2, gesture) {
    this.show(fixed - (fixed - this.shown.from) * factor, this.span * factor, gesture);
  }

  /**
   * With Ctrl, which is also how a pinch on a touchpad arrives, it zooms. Sideways it pans.
   * @param {WheelEvent} event
   */
  turnWheel(event) {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey || event.metaKey) this.zoom(2 ** (event.deltaY / 200), this.timeAt(event), "wheel");
    else if (sideways && this.span < this.duration) this.show(this.shown.from + sideways * this.step, this.span, "wheel");
    else return;
    event.preventDefault();
  }
}
