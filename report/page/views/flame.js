/* global CLASSES, byId, fitCanvas, formatShare, remember, showTooltip, themeColour */
/* exported Flame */

const FRAME_HEIGHT = 19;
/** Past the rows in sight, the layout stops after so many calls, and goes on when the user scrolls. */
const MOST_CALLS_AHEAD = 1_000_000;

/** @typedef {{box: Box, depth: number, x: number, width: number, above: ?Place}} Place */

/** The flame graph. A click or Enter zooms into a frame, and arrows move a cursor over the frames. */
class Flame {
  /**
   * @param {Profile} profile
   * @param {Store} store
   */
  constructor(profile, store) {
    this.profile = profile;
    this.store = store;
    this.scroller = byId("flame");
    this.canvas = this.scroller.querySelector("canvas");
    this.layOutOnce = remember(() => this.layOut());
    this.scrollOnce = remember(() => this.scrollTo(this.rows[this.zoomDepth][0], !this.zoomDepth));
    this.scroller.addEventListener("scroll", () => this.paint());
    this.scroller.addEventListener("keydown", (event) => this.press(event));
    for (const type of ["focus", "blur"]) this.scroller.addEventListener(type, () => this.showCursor());
    this.canvas.addEventListener("click", (event) => this.open(this.placeAt(event)));
    this.canvas.addEventListener("pointermove", (event) => {
      const place = this.placeAt(event);
      this.canvas.style.cursor = place ? "pointer" : "";
      showTooltip(event, ...(place ? this.describe(place.box) : []));
    });
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { boxes, figures, state } = (this.scene = scene);
    this.layOutOnce(boxes, state.zoom, state.trunk, this.scroller.clientWidth);
    this.scrollOnce(figures.tree, state.inverted, state.zoom, state.trunk);
    byId("unzoom").hidden = !this.zoomDepth;
    this.paint();
    this.showCursor();
  }

  /** Begins `rows`, the places at each depth, with the frames down to the one that is zoomed into. */
  layOut() {
    const { boxes, state } = this.scene;
    const width = (this.width = this.scroller.clientWidth);
    const path = boxes.follow(state.zoom);
    const trunk = path[1] && !state.trunk ? boxes.trunkOf(path[1]) : null;
    const folded = trunk?.folded.filter((box, i) => box === path[i + 1]).length;
    if (folded && folded < path.length - 1) path.splice(1, folded, trunk);
    this.rows = [];
    path.forEach((box, depth) => this.rows.push([{ box, depth, x: 0, width, above: this.rows.at(-1)?.[0] }]));
    this.zoomDepth = path.length - 1;
    this.cursor = this.rows.at(-1)[0];
    this.isLaidOut = false;
    this.addRows(this.zoomDepth);
  }

  /** @param {number} depth the first row in sight */
  addRows(depth) {
    const { boxes, state } = this.scene;
    const scale = this.width / this.rows[this.zoomDepth][0].box.total;
    const needed = depth + innerHeight / FRAME_HEIGHT;
    if (this.rows.length > needed) return;
    for (let calls = 0; !this.isLaidOut && (this.rows.length <= needed || calls < MOST_CALLS_AHEAD); ) {
      const row = [];
      for (const above of this.rows.at(-1)) {
        let x = above.x;
        for (const child of boxes.childrenOf(above.box)) {
          const width = child.total * scale;
          if (width < 0.5) break;
          row.push({ box: (!above.depth && !state.trunk && boxes.trunkOf(child)) || child, depth: this.rows.length, x, width, above });
          x += width;
          calls += child.nodes.length;
        }
      }
      if (row.length) this.rows.push(row);
      else this.isLaidOut = true;
    }
    this.canvas.parentNode.style.height = `${this.rows.length * FRAME_HEIGHT}px`;
  }

  /**
   * @param {Place} place comes into sight, with a few rows around it
   * @param {boolean} [isForced]
   */
  scrollTo({ depth }, isForced) {
    const { scrollTop, clientHeight } = this.scroller;
    const top = Math.max(depth - 2, 0) * FRAME_HEIGHT;
    if (isForced || top < scrollTop) this.scroller.scrollTop = top;
    else this.scroller.scrollTop = Math.max(scrollTop, Math.min(top, (depth + 6) * FRAME_HEIGHT - clientHeight));
  }

  paint() {
    const { scroller } = this;
    const { isFound } = this.scene;
    const first = Math.floor(scroller.scrollTop / FRAME_HEIGHT);
    this.addRows(first);
    const context = fitCanvas(this.canvas, this.width, scroller.clientHeight);
    const colours = Object.fromEntries([...CLASSES, "found", "on-frame"].map((name) => [name, themeColour(name)]));
    for (const { box, depth, x, width } of this.rows.slice(first, first + scroller.clientHeight / FRAME_HEIGHT + 2).flat()) {
      const y = depth * FRAME_HEIGHT - scroller.scrollTop;
      const isMatch = isFound && box.parent && (box.folded ?? [box]).some(({ index }) => isFound[index]);
      // Neighbours of one class differ a little.
      context.globalAlpha = isMatch ? 1 : depth < this.zoomDepth || isFound ? 0.4 : 1 - ((box.index * 7) % 5) * 0.05;
      context.fillStyle = colours[isMatch ? "found" : this.classOf(box)];
      context.fillRect(x, y, width > 3 ? width - 1 : width, FRAME_HEIGHT - 1);
      if (width < 28) continue;
      context.globalAlpha = 1;
      context.fillStyle = colours["on-frame"];
      context.fillText(this.labelOf(box, (text) => context.measureText(text).width <= width - 9), x + 4, y + FRAME_HEIGHT / 2);
    }
  }

  /** @param {Box} box */
  classOf(box) {
    if (!box.index) return "other";
    const { isInlined } = this.scene.figures.tree;
    return (box.className ??= box.nodes.some((node) => isInlined[node]) ? "inlined" : CLASSES[this.profile.functions[box.index].kind]);
  }

  /**
   * Gives up outer namespaces before it cuts the end. An overload that is cut gets its number.
   * @param {Box} box
   * @param {(text: string) => boolean} fits
   */
  labelOf(box, fits) {
    const { profile } = this;
    const { overload } = profile.functions[box.index];
    let text = box.parent ? profile.label(box.index) : `all (${profile.format(box.total)})`;
    if (box.folded) text = `▸ ${box.folded.length} frames: ${this.namesIn(box, 2)}`;
    if (fits(text)) return text;
    text = text.replace(/^(?:(?:[\w<…>]+::)+(?=[\w<…>]+::)|(?:[a-z]\w*\.)+(?=[A-Z][\w$]*\.)|(?:\w+\.)+(?=[\w`<…>/]+:\.?\w))/, "");
    if (fits(text)) return text;
    const end = overload ? `… #${overload}` : "…";
    let [fitting, tooLong] = [0, text.length];
    while (tooLong - fitting > 1) {
      const middle = (fitting + tooLong) >> 1;
      if (fits(text.slice(0, middle) + end)) fitting = middle;
      else tooLong = middle;
    }
    return fitting ? text.slice(0, fitting) + end : "…";
  }

  /**
   * @param {Box} trunk
   * @param {number} most at its end
   */
  namesIn({ folded }, most) {
    const names = [folded[0], ...folded.slice(1).slice(-most)].map(({ index }) => this.profile.label(index));
    if (names.length < folded.length) names.splice(1, 0, "…");
    return names.join(" › ");
  }

  /**
   * @param {Box} box
   * @returns {string[]} lines
   */
  describe(box) {
    const { profile } = this;
    const { figures, state } = this.scene;
    const weight = `${profile.format(box.total)}, ${formatShare(box.total, figures.all)}`;
    if (box.folded) return [`A trunk of ${box.folded.length} frames`, weight, this.namesIn(box, 20), "Click or Enter unfolds it"];
    if (!box.parent) return ["all", weight];
    const { name, module } = profile.functions[box.index];
    const hasSelf = !state.inverted && box.index < profile.firstStateFrame;
    const self = hasSelf ? `; ${profile.format(box.nodes.reduce((sum, node) => sum + figures.self[node], 0))} in itself` : "";
    return [name, weight + self, [this.classOf(box), module].filter(Boolean).join(" · ")];
  }

  /** @param {MouseEvent} event */
  placeAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / FRAME_HEIGHT)];
    return row?.find(({ x, width }) => event.offsetX >= x && event.offsetX < x + width);
  }

  /**
   * @param {Box} box
   * @returns {Partial<State>} that chooses its function, which for a wait is the one that waits
   */
  choiceOf(box) {
    const { index } = box.index < this.profile.firstStateFrame ? box : box.parent;
    return index ? { function: this.profile.functions[index].key, line: "" } : {};
  }

  /** @param {Place} [place] */
  open(place) {
    if (place?.box.folded) this.store.change({ trunk: true });
    else if (place) this.store.change({ zoom: this.scene.boxes.pathTo(place.box), ...this.choiceOf(place.box) });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { cursor } = this;
    const row = this.rows[cursor.depth];
    const move = (place) => {
      this.scrollTo((this.cursor = place ?? cursor));
      this.paint();
      this.showCursor();
    };
    const action = {
      ArrowUp: () => move(cursor.above),
      ArrowDown: () => move(this.rows[cursor.depth + 1]?.find(({ above }) => above === cursor)),
      ArrowLeft: () => move(row[row.indexOf(cursor) - 1]),
      ArrowRight: () => move(row[row.indexOf(cursor) + 1]),
      Home: () => move(this.rows[0][0]),
      Enter: () => this.open(cursor),
      " ": () => this.store.change(this.choiceOf(cursor.box)),
    }[event.key];
    if (!action || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  showCursor() {
    const { box, depth, x, width } = this.cursor;
    Object.assign(byId("cursor").style, { top: `${depth * FRAME_HEIGHT}px`, left: `${x}px`, width: `${width}px`, height: `${FRAME_HEIGHT - 1}px` });
    byId("frame").textContent = document.activeElement === this.scroller ? this.describe(box).join(" · ") : "";
  }
}
