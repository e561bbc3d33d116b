/* global button, byId, element, fitCanvas, formatBytes, formatTime, remember, showTooltip, themeColour */
/* exported Lanes */

const LANE_HEIGHT = 34;
const POINTS_OF_KEY = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity };

/**
 * @typedef {object} Lane
 * @property {string} name
 * @property {string} [key] of a counter
 * @property {string} [unit]
 * @property {number[][]} values a time and a value; or for a pause its time, length and generation
 * @property {number} [peak]
 * @property {number} [cursor] the value that the keyboard is at
 * @property {HTMLElement} [row]
 */

/** A lane for the garbage collector's pauses and one for each chosen counter. Arrows step through a lane's values. */
class Lanes {
  /**
   * @param {Profile} profile
   * @param {Store} store
   * @param {Axis} axis
   */
  constructor(profile, store, axis) {
    const { pauses, counters } = profile.data;
    this.store = store;
    this.axis = axis;
    this.pauses = pauses.length ? [{ name: "GC pauses", values: pauses }] : [];
    this.counters = counters.map((counter) => ({ ...counter, key: `${counter.section}: ${counter.name}` }));
    this.listOnce = remember((lanes) => byId("lanes").replaceChildren(...lanes.map((lane) => (lane.row ??= this.rowOf(lane)))));
    byId("counters").hidden = !counters.length;
    byId("counter").append(...this.counters.map(({ key }) => element("option", "", key)));
    byId("add-counter").addEventListener("click", () => {
      const counter = this.counters[byId("counter").selectedIndex];
      if (!this.lanes.includes(counter)) store.toggle("lane", counter.key);
    });
  }

  /** @param {Lane} lane */
  rowOf(lane) {
    lane.peak = lane.values.reduce((most, [, value]) => Math.max(most, value), 0);
    lane.cursor = 0;
    const scale = lane.key ? `up to ${Lanes.format(lane, lane.peak)}` : `${lane.values.length}, up to ${formatTime(lane.peak)}`;
    const name = Object.assign(element("div", "lane-name", element("div", "", lane.name), element("div", "hint", scale)), { title: lane.key ?? "" });
    const remove = () => {
      this.store.toggle("lane", lane.key);
      byId("counter").value = lane.key;
      byId("counter").focus({ preventScroll: true });
    };
    const plot = element("div", "plot", element("canvas", ""), element("i", "cursor"));
    Object.assign(plot, { tabIndex: 0, role: "slider", ariaLabel: `${lane.key ?? lane.name}, ${scale}`, ariaValueMax: lane.values.length - 1 });
    plot.addEventListener("pointermove", (event) => showTooltip(event, ...this.describe(lane, this.valueAt(lane, this.axis.timeAt(event)))));
    plot.addEventListener("focus", () => this.moveCursor(lane, 0));
    plot.addEventListener("blur", () => byId("lane-value").replaceChildren());
    plot.addEventListener("keydown", (event) => {
      if (!(event.key in POINTS_OF_KEY) || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.moveCursor(lane, POINTS_OF_KEY[event.key]);
    });
    return element("div", "track", element("div", "lane-label", name, lane.key ? button("remove", "×", `Remove ${lane.key}`, remove) : ""), plot);
  }

  /** @param {Scene} scene */
  draw({ state }) {
    /** @type {Lane[]} */
    this.lanes = [...this.pauses, ...this.counters.filter(({ key, isShown }) => Boolean(isShown) !== state.lane.includes(key))];
    this.listOnce(this.lanes);
    for (const lane of this.lanes) {
      const context = fitCanvas(lane.row.querySelector("canvas"), this.axis.width, LANE_HEIGHT);
      if (lane.key) this.paintCounter(context, lane);
      else this.paintPauses(context, lane);
      this.showCursor(lane);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Lane} lane
   */
  paintPauses(context, { values }) {
    const colours = [themeColour("running"), themeColour("runnable")];
    for (const [time, length, generation] of values) {
      const height = generation ? LANE_HEIGHT - 6 : LANE_HEIGHT / 2;
      context.fillStyle = colours[generation ? 1 : 0];
      context.fillRect(this.axis.xOf(time), LANE_HEIGHT - height, Math.max(length / this.axis.step, 1), height);
    }
  }

  /**
   * A value holds until the next.
   * @param {CanvasRenderingContext2D} context
   * @param {Lane} lane
   */
  paintCounter(context, { values, peak }) {
    const { axis } = this;
    const [tint, accent] = [themeColour("tint"), themeColour("accent")];
    values.forEach(([time, value], index) => {
      const from = Math.max(Math.min(axis.xOf(time), axis.xOf(axis.duration) - 2), 0);
      const to = Math.min(axis.xOf(values[index + 1]?.[0] ?? axis.duration), axis.width);
      const height = peak ? (Math.max(value, 0) / peak) * (LANE_HEIGHT - 6) : 0;
      if (to <= from) return;
      context.fillStyle = tint;
      context.fillRect(from, LANE_HEIGHT - height, to - from, height);
      context.fillStyle = accent;
      context.fillRect(from, LANE_HEIGHT - height - 1.5, to - from, 1.5);
    });
  }

  /**
   * @param {Lane} lane
   * @param {number} value
   */
  static format({ unit }, value) {
    return { bytes: formatBytes, time: formatTime }[unit]?.(value) ?? value.toLocaleString("en", { maximumFractionDigits: 2 });
  }

  /**
   * @param {Lane} lane
   * @param {number} time
   */
  valueAt({ key, values }, time) {
    const reach = 3 * this.axis.step;
    return key ? values.findLast(([since]) => since <= time) : values.find(([start, length]) => start - reach <= time && time <= start + length + reach);
  }

  /**
   * @param {Lane} lane
   * @param {number[]} [value]
   * @returns {string[]} lines
   */
  describe(lane, value) {
    if (!value) return [];
    const what = lane.key ? `${lane.name}: ${Lanes.format(lane, value[1])}` : `${value[2] ? "Major" : "Minor"} pause of ${formatTime(value[1])}`;
    return [what, `at ${this.axis.format(value[0])}`];
  }

  /**
   * @param {Lane} lane
   * @param {number} distance in values
   */
  moveCursor(lane, distance) {
    const { axis } = this;
    lane.cursor = Math.min(Math.max(lane.cursor + distance, 0), lane.values.length - 1);
    const [time] = lane.values[lane.cursor];
    if (distance && (time < axis.shown.from || time > axis.shown.to)) axis.show(time - axis.span / 2, axis.span, "lane");
    byId("lane-value").textContent = this.showCursor(lane);
  }

  /** @param {Lane} lane */
  showCursor(lane) {
    const plot = lane.row.lastChild;
    const value = lane.values[lane.cursor];
    plot.lastChild.style.left = `${this.axis.xOf(value[0])}px`;
    plot.ariaValueNow = lane.cursor;
    return (plot.ariaValueText = this.describe(lane, value).join(" "));
  }
}
