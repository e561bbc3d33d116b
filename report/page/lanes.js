/* global byId, element, fitCanvas, formatBytes, formatTime, showTooltip, themeColour */
/* exported Lanes */

const LANE_HEIGHT = 32;

/** A lane for the garbage collector's pauses and one for each chosen counter, on the timeline's own axis. */
class Lanes {
  /**
   * @param {import("./model.js").Profile} profile
   * @param {import("./timeline.js").Timeline} timeline
   */
  constructor(profile, timeline) {
    const { pauses, counters } = profile.data;
    this.profile = profile;
    this.timeline = timeline;
    this.canvas = byId("lanes");
    this.lanes = [...(pauses.length ? [{ name: "GC pauses" }] : []), ...counters.filter((counter) => counter.isShown)];
    this.canvas.addEventListener("mouseleave", (event) => showTooltip(event));
    this.canvas.addEventListener("pointermove", (event) => this.describe(event));
    this.canvas.addEventListener("click", (event) => {
      const index = Math.floor(event.offsetY / LANE_HEIGHT);
      if (event.offsetX < timeline.left && this.lanes[index].values) this.lanes.splice(index, 1);
      this.draw();
    });
    const choice = byId("counter");
    choice.hidden = !counters.length;
    choice.append(...counters.map(({ section, name }) => element("option", "", `${section}: ${name}`)));
    choice.addEventListener("change", () => {
      this.lanes = [...new Set([...this.lanes, counters[choice.selectedIndex - 1]])];
      choice.selectedIndex = 0;
      this.draw();
    });
  }

  /** @param {number} time */
  xOf(time) {
    return this.timeline.left + (time / this.profile.duration) * this.timeline.columns;
  }

  draw() {
    const { left, columns } = this.timeline;
    const context = fitCanvas(this.canvas, left + columns, this.lanes.length * LANE_HEIGHT);
    this.lanes.forEach((lane, index) => {
      const bottom = (index + 1) * LANE_HEIGHT - 1;
      context.fillStyle = themeColour("text");
      context.fillText(lane.name, 10, bottom - (lane.values ? 9 : LANE_HEIGHT / 2));
      context.fillStyle = themeColour("faint");
      if (lane.values) context.fillText(lane.section, 10, bottom - 22);
      context.clearRect(left - 8, bottom + 1 - LANE_HEIGHT, columns + 8, LANE_HEIGHT);
      context.fillStyle = themeColour("line");
      context.fillRect(0, bottom, left + columns, 1);
      if (lane.values) this.drawCounter(context, lane, bottom);
      else this.drawPauses(context, bottom);
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} bottom
   */
  drawPauses(context, bottom) {
    const colours = [themeColour("running"), themeColour("runnable")];
    for (const [time, length, generation] of this.profile.data.pauses) {
      const height = generation ? LANE_HEIGHT - 6 : LANE_HEIGHT / 2;
      context.fillStyle = colours[generation ? 1 : 0];
      context.fillRect(this.xOf(time), bottom - height, Math.max(this.xOf(time + length) - this.xOf(time), 1), height);
    }
  }

  /**
   * A value holds until the next.
   * @param {CanvasRenderingContext2D} context
   * @param {{values: number[][], unit: string}} counter
   * @param {number} bottom
   */
  drawCounter(context, counter, bottom) {
    const peak = counter.values.reduce((most, [, value]) => Math.max(most, value), 0);
    counter.values.forEach(([time, value], index) => {
      const from = Math.min(this.xOf(time), this.xOf(this.profile.duration) - 2);
      const to = this.xOf(counter.values[index + 1]?.[0] ?? this.profile.duration);
      const height = peak ? (Math.max(value, 0) / peak) * (LANE_HEIGHT - 6) : 0;
      context.fillStyle = themeColour("tint");
      context.fillRect(from, bottom - height, to - from, height);
      context.fillStyle = themeColour("accent");
      context.fillRect(from, bottom - height - 1, to - from, 1.5);
    });
    context.fillStyle = themeColour("faint");
    context.fillText(`up to ${Lanes.format(counter, peak)}`, this.timeline.left + 4, bottom - 9);
  }

  /**
   * @param {{unit: string}} counter
   * @param {number} value
   */
  static format({ unit }, value) {
    return { bytes: formatBytes, time: formatTime }[unit]?.(value) ?? value.toLocaleString("en", { maximumFractionDigits: 2 });
  }

  /** @param {MouseEvent} event */
  describe(event) {
    const lane = this.lanes[Math.floor(event.offsetY / LANE_HEIGHT)];
    const time = this.timeline.timeAt(event.offsetX);
    if (lane?.values && event.offsetX < this.timeline.left) return showTooltip(event, lane.name, "Click to remove it");
    const value = lane?.values?.findLast(([since]) => since <= time);
    if (value) return showTooltip(event, `${lane.name}: ${Lanes.format(lane, value[1])}`, `read at ${formatTime(value[0])}`);
    const isNear = ([start, length]) => this.xOf(start) - 3 <= event.offsetX && event.offsetX <= this.xOf(start + length) + 3;
    const pause = lane && !lane.values && this.profile.data.pauses.find(isNear);
    return pause ? showTooltip(event, `${pause[2] ? "Major" : "Minor"} pause of ${formatTime(pause[1])}`, `at ${formatTime(pause[0])}`) : showTooltip(event);
  }
}
