/* global Rows, STATES, byId, element, fitCanvas, remember, showTooltip, themeColour */
/* exported Threads */

const TRACK_HEIGHT = 24;

/** A track for each thread, beside a list of their names, in which threads are chosen. */
class Threads {
  /**
   * @param {Profile} profile
   * @param {Store} store
   * @param {Axis} axis
   */
  constructor(profile, store, axis) {
    this.profile = profile;
    this.axis = axis;
    this.scroller = byId("threads");
    this.canvas = this.scroller.querySelector("canvas");
    this.tracks = profile.threads.map((thread, index) => ({ thread, index })).filter(({ thread }) => thread.end);
    this.tracks.sort((a, b) => a.thread.slept - b.thread.slept || b.thread.running - a.thread.running);
    this.names = new Rows(byId("thread-names"), (name, event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey || event.key === " ") store.toggle("thread", name);
      else store.change({ thread: store.state.thread.length === 1 && store.state.thread[0] === name ? [] : [name] });
    });
    this.names.replace(this.tracks.map(({ thread }) => this.nameOf(thread)));
    this.rescaleOnce = remember(() => this.rescale());
    this.paintOnce = remember(() => this.paint());
    this.markOnce = remember((hasThread, chosen) => this.mark(hasThread, chosen));
    this.scroller.addEventListener("scroll", () => this.paint());
    this.canvas.addEventListener("pointermove", (event) => {
      const track = this.tracks[Math.floor((event.offsetY + this.scroller.scrollTop) / TRACK_HEIGHT)];
      showTooltip(event, ...(track ? [track.thread.name, axis.format(axis.timeAt(event))] : []));
    });
  }

  /** @param {Thread} thread */
  nameOf({ name, running }) {
    const weight = `${this.profile.format(running)} ${this.profile.data.event || "on the CPU"}`;
    const row = Object.assign(element("div", "", name), { role: "option", ariaLabel: `${name}, ${weight}` });
    row.dataset.key = name;
    row.addEventListener("pointermove", (event) => showTooltip(event, name, `${weight}. Click for this thread alone, Ctrl-click to add it`));
    return row;
  }

  /** @param {Scene} scene */
  draw({ axis, hasThread, chosenThreads }) {
    this.hasThread = hasThread;
    this.rescaleOnce(axis, this.axis.width);
    this.markOnce(hasThread, chosenThreads);
    this.paintOnce(axis, this.axis.width, hasThread, devicePixelRatio, themeColour("line"));
  }

  /**
   * @param {boolean[]} hasThread
   * @param {Thread[]} chosen
   */
  mark(hasThread, chosen) {
    const rows = [...this.names.parent.children];
    this.tracks.forEach(({ index }, i) => rows[i].classList.toggle("left-out", !hasThread[index]));
    this.names.mark((row) => chosen.some(({ name }) => name === row.dataset.key));
    this.names.reveal(rows.find((row) => row.ariaSelected === "true"));
  }

  rescale() {
    for (const track of this.tracks) track.weights = null;
    this.peak = 0;
    // Counts have no natural height, so the busiest threads set it.
    for (const track of this.profile.data.event ? this.tracks.slice(0, 16) : []) this.peak = Math.max(this.peak, ...this.weightsOf(track)[0]);
  }

  /**
   * The weight of each state in each column of pixels.
   * @param {{thread: Thread, weights: ?Float64Array[]}} track
   */
  weightsOf(track) {
    if (track.weights) return track.weights;
    const { sampleRow, sampleTime, sampleWeight, rowState, data } = this.profile;
    const { shown, step, width } = this.axis;
    track.weights = STATES.map(() => new Float64Array(width));
    for (let i = track.thread.first; i < track.thread.end; i++) {
      const state = rowState[sampleRow[i]];
      const weights = track.weights[state];
      const time = sampleTime[i] - shown.from;
      // A sample on the CPU stands for the time before it.
      const start = state ? time : time - sampleWeight[i];
      const end = start + sampleWeight[i];
      if (data.event && time >= 0 && time < width * step) weights[Math.floor(time / step)] += sampleWeight[i];
      for (let column = Math.max(Math.floor(start / step), 0); !data.event && column * step < end && column < width; column++)
        weights[column] += Math.min(end, (column + 1) * step) - Math.max(start, column * step);
    }
    return track.weights;
  }

  paint() {
    const { scrollTop, clientHeight } = this.scroller;
    const context = fitCanvas(this.canvas, this.axis.width, clientHeight);
    const first = Math.floor(scrollTop / TRACK_HEIGHT);
    this.tracks.slice(first, first + clientHeight / TRACK_HEIGHT + 2).forEach((track, i) => {
      this.paintTrack(context, track, (first + i + 1) * TRACK_HEIGHT - 1 - scrollTop);
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {{thread: Thread, index: number}} track
   * @param {number} bottom
   */
  paintTrack(context, track, bottom) {
    const { step, width } = this.axis;
    const filled = new Float64Array(width);
    const room = TRACK_HEIGHT - 4;
    context.globalAlpha = 1;
    context.fillStyle = themeColour("line");
    context.fillRect(0, bottom, width, 1);
    context.globalAlpha = this.hasThread[track.index] ? 1 : 0.4;
    this.weightsOf(track).forEach((weights, state) => {
      context.fillStyle = themeColour(STATES[state].colour);
      weights.forEach((weight, column) => {
        const height = Math.min((weight / (this.peak || step)) * room, room - filled[column]);
        filled[column] += height;
        if (height > 0) context.fillRect(column, bottom - filled[column], 1, height);
      });
    });
  }
}
