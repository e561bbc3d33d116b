/* global STATES, byId, fitCanvas, formatTime, showTooltip, themeColour */
/* exported Timeline */

const TRACK_HEIGHT = 24;
const AXIS_HEIGHT = 20;

/** A track for each thread. Dragging chooses a range, and a click on a name that thread. */
class Timeline {
  /**
   * @param {import("./model.js").Profile} profile
   * @param {import("./model.js").Filter} filter
   * @param {{onRange: () => void, onThread: (index: number, isAdded: boolean) => void}} listeners
   */
  constructor(profile, filter, { onRange, onThread }) {
    this.profile = profile;
    this.filter = filter;
    this.scroller = byId("timeline");
    this.canvas = this.scroller.querySelector("canvas");
    this.tracks = profile.threads.map((thread, index) => ({ thread, index })).filter(({ thread }) => thread.end);
    this.tracks.sort((a, b) => a.thread.slept - b.thread.slept || b.thread.running - a.thread.running);
    this.canvas.parentNode.style.height = `${this.tracks.length * TRACK_HEIGHT}px`;
    this.scroller.addEventListener("scroll", () => this.draw());
    this.canvas.addEventListener("mouseleave", (event) => showTooltip(event));
    this.canvas.addEventListener("pointerdown", (event) => {
      const track = this.trackAt(event);
      if (event.offsetX < this.left) return track && onThread(track.index, event.ctrlKey || event.metaKey || event.shiftKey);
      this.dragStart = event.offsetX;
      return this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener("pointermove", (event) => (this.dragStart ? this.dragTo(event.offsetX) : this.describe(event)));
    this.canvas.addEventListener("pointerup", (event) => {
      if (!this.dragStart) return;
      this.dragTo(event.offsetX);
      this.dragStart = 0;
      onRange();
    });
  }

  /** @param {number} x */
  timeAt(x) {
    return Math.min(Math.max((x - this.left) / this.columns, 0), 1) * this.profile.duration;
  }

  /** @param {MouseEvent} event */
  trackAt(event) {
    return this.tracks[Math.floor((event.offsetY + this.scroller.scrollTop) / TRACK_HEIGHT)];
  }

  /**
   * A mere click clears the range.
   * @param {number} x
   */
  dragTo(x) {
    const isClick = Math.abs(x - this.dragStart) < 3;
    this.filter.from = isClick ? 0 : this.timeAt(Math.min(x, this.dragStart));
    this.filter.to = isClick ? Infinity : this.timeAt(Math.max(x, this.dragStart));
    this.draw();
  }

  layOut() {
    const width = this.scroller.clientWidth;
    this.left = Math.round(Math.min(230, width / 3));
    this.columns = Math.max(width - this.left, 1);
    for (const track of this.tracks) track.weights = null;
    this.peak = 0;
    // Counts have no natural height, so the busiest threads set it.
    for (const track of this.profile.data.event ? this.tracks.slice(0, 16) : []) this.peak = Math.max(this.peak, ...this.weightsOf(track)[0]);
    this.draw();
  }

  /**
   * The weight of each state in each column of pixels.
   * @param {{thread: object, weights: ?Float64Array[]}} track
   */
  weightsOf(track) {
    if (track.weights) return track.weights;
    const { sampleRow, sampleTime, sampleWeight, rowState, duration, data } = this.profile;
    const step = duration / this.columns;
    track.weights = STATES.map(() => new Float64Array(this.columns));
    for (let i = track.thread.first; i < track.thread.end; i++) {
      const state = rowState[sampleRow[i]];
      const weights = track.weights[state];
      // A sample on the CPU stands for the time before it.
      const start = state ? sampleTime[i] : sampleTime[i] - sampleWeight[i];
      const end = start + sampleWeight[i];
      if (data.event) weights[Math.floor(sampleTime[i] / step)] += sampleWeight[i];
      for (let column = Math.max(Math.floor(start / step), 0); !data.event && column * step < end && column < this.columns; column++)
        weights[column] += Math.min(end, (column + 1) * step) - Math.max(start, column * step);
    }
    return track.weights;
  }

  draw() {
    const { scroller, left, columns, filter, profile } = this;
    const height = scroller.clientHeight;
    const context = fitCanvas(this.canvas, left + columns, height);
    const first = Math.floor(scroller.scrollTop / TRACK_HEIGHT);
    this.tracks.slice(first, first + height / TRACK_HEIGHT + 2).forEach((track, i) => {
      this.drawTrack(context, track, (first + i) * TRACK_HEIGHT - scroller.scrollTop);
    });
    this.drawAxis();
    if (filter.to === Infinity) return;
    const [from, to] = [filter.from, filter.to].map((time) => left + (time / profile.duration) * columns);
    context.globalAlpha = 0.7;
    context.fillStyle = themeColour("panel");
    context.fillRect(left, 0, from - left, height);
    context.fillRect(to, 0, left + columns - to, height);
    context.globalAlpha = 1;
    context.strokeStyle = themeColour("accent");
    context.strokeRect(from, -1, to - from, height + 2);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {{thread: object, index: number}} track
   * @param {number} top
   */
  drawTrack(context, track, top) {
    const full = this.peak || this.profile.duration / this.columns;
    const filled = new Float64Array(this.columns);
    const room = TRACK_HEIGHT - 4;
    context.globalAlpha = this.filter.threads[track.index] ? 1 : 0.4;
    context.fillStyle = themeColour("text");
    context.fillText(track.thread.name, 10, top + TRACK_HEIGHT / 2);
    context.clearRect(this.left - 8, top, this.columns + 8, TRACK_HEIGHT);
    context.fillStyle = themeColour("line");
    context.fillRect(0, top + TRACK_HEIGHT - 1, this.left + this.columns, 1);
    this.weightsOf(track).forEach((weights, state) => {
      context.fillStyle = themeColour(STATES[state].colour);
      weights.forEach((weight, column) => {
        const height = Math.min((weight / full) * room, room - filled[column]);
        filled[column] += height;
        if (height > 0) context.fillRect(this.left + column, top + TRACK_HEIGHT - 1 - filled[column], 1, height);
      });
    });
  }

  drawAxis() {
    const { duration } = this.profile;
    const context = fitCanvas(byId("axis"), this.left + this.columns, AXIS_HEIGHT);
    const least = (duration * 90) / this.columns;
    const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
    context.fillStyle = themeColour("faint");
    context.font = "11px system-ui, sans-serif";
    for (let time = 0; time < duration - least / 2; time += step) {
      const x = Math.round(this.left + (time / duration) * this.columns);
      context.fillRect(x, AXIS_HEIGHT - 12, 1, 12);
      context.fillText(formatTime(time), x + 4, AXIS_HEIGHT - 8);
    }
  }

  /** @param {MouseEvent} event */
  describe(event) {
    const track = this.trackAt(event);
    const isOnName = event.offsetX < this.left;
    this.canvas.style.cursor = isOnName ? "pointer" : "crosshair";
    if (!track) return showTooltip(event);
    const { event: name } = this.profile.data;
    const hint = `${this.profile.format(track.thread.running)} ${name || "on the CPU"}. Click for this thread alone, Ctrl-click to add it`;
    return showTooltip(event, track.thread.name, isOnName ? hint : formatTime(this.timeAt(event.offsetX)));
  }
}
