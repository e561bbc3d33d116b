/* global CLASSES, byId, fitCanvas, formatShare, showTooltip, themeColour */
/* exported Flame */

const FRAME_HEIGHT = 19;

/**
 * A box of the graph. Its children are worked out only when it is wide enough to draw. Inverted, `nodes` are the calls
 * that it stands for, and `weights` what each brings.
 * @typedef {{node: number, total: number, parent?: Box, children?: Box[], nodes?: number[], weights?: number[]}} Box
 */

class Flame {
  /**
   * @param {import("./model.js").Profile} profile
   * @param {(index: number) => void} onChoose is told the function that was clicked
   */
  constructor(profile, onChoose) {
    this.profile = profile;
    this.scroller = byId("flame");
    this.canvas = this.scroller.querySelector("canvas");
    this.isInverted = false;
    this.isFound = null;
    this.path = []; // the functions down to the box that is zoomed into
    this.scroller.addEventListener("scroll", () => this.draw());
    this.canvas.addEventListener("mouseleave", (event) => showTooltip(event));
    this.canvas.addEventListener("mousemove", (event) => this.describe(event));
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      if (!box) return;
      this.zoomInto(box);
      if (box.parent) onChoose(profile.functionOf[box.node]);
    });
  }

  /** Starts afresh from the profile's weights, and keeps the zoom as far as that still exists. */
  update() {
    const { self, total, functionOf } = this.profile;
    const root = { node: 0, total: total[0], nodes: [], weights: [] };
    for (let node = 1; node < self.length && this.isInverted; node++) {
      if (!self[node]) continue;
      root.nodes.push(node);
      root.weights.push(self[node]);
    }
    let box = root;
    for (const index of this.path) {
      const child = this.childrenOf(box).find((each) => functionOf[each.node] === index);
      if (!child) break;
      box = child;
    }
    this.zoomInto(box);
  }

  /** @param {Box} box */
  childrenOf(box) {
    if (box.children) return box.children;
    const { caller, firstCallee, nextSibling, functionOf, total } = this.profile;
    const children = new Map();
    if (this.isInverted) {
      box.nodes.forEach((below, i) => {
        const node = box.parent ? caller[below] : below;
        if (!node) return;
        if (!children.has(functionOf[node])) children.set(functionOf[node], { node, total: 0, parent: box, nodes: [], weights: [] });
        const child = children.get(functionOf[node]);
        child.total += box.weights[i];
        child.nodes.push(node);
        child.weights.push(box.weights[i]);
      });
    } else {
      for (let node = firstCallee[box.node]; node; node = nextSibling[node])
        if (total[node]) children.set(node, { node, total: total[node], parent: box });
    }
    return (box.children = [...children.values()].sort((a, b) => b.total - a.total));
  }

  /** @param {Box} box */
  zoomInto(box) {
    this.zoomed = box;
    this.path = [];
    for (let each = box; each.parent; each = each.parent) this.path.unshift(this.profile.functionOf[each.node]);
    byId("unzoom").hidden = !box.parent;
    this.layOut();
  }

  unzoom() {
    this.path = [];
    this.update();
  }

  /** Fills `rows` with what is to be drawn at each depth. */
  layOut() {
    const width = (this.width = this.scroller.clientWidth);
    const rows = (this.rows = []);
    for (let box = this.zoomed; box; box = box.parent) rows.unshift([{ box, x: 0, width, isAbove: box !== this.zoomed }]);
    const scale = width / this.zoomed.total;
    for (let row = rows.at(-1); row.length; ) {
      const next = [];
      for (let { box, x } of row) {
        for (const child of this.childrenOf(box)) {
          if (child.total * scale < 0.5) break;
          next.push({ box: child, x, width: child.total * scale });
          x += child.total * scale;
        }
      }
      if (next.length) rows.push(next);
      row = next;
    }
    this.canvas.parentNode.style.height = `${rows.length * FRAME_HEIGHT}px`;
    this.draw();
  }

  /** A runtime's launcher can fill the view with frames that all stacks share. */
  scrollPastTrunk() {
    const trunk = this.rows.findIndex((row) => Math.max(...row.map((place) => place.width)) < 0.6 * this.width);
    const lastRow = (trunk < 0 ? this.rows.length : trunk) * FRAME_HEIGHT;
    this.scroller.scrollTop = lastRow > 0.8 * this.scroller.clientHeight ? lastRow - 0.4 * this.scroller.clientHeight : 0;
  }

  draw() {
    const { profile, scroller } = this;
    const context = fitCanvas(this.canvas, this.width, scroller.clientHeight);
    const colours = Object.fromEntries([...CLASSES, "found", "on-frame"].map((name) => [name, themeColour(name)]));
    const first = Math.floor(scroller.scrollTop / FRAME_HEIGHT);
    this.rows.slice(first, first + scroller.clientHeight / FRAME_HEIGHT + 2).forEach((row, i) => {
      const y = (first + i) * FRAME_HEIGHT - scroller.scrollTop;
      for (const { box, x, width, isAbove } of row) {
        const index = profile.functionOf[box.node];
        const isFound = this.isFound?.[index];
        // Neighbours of one class differ a little.
        context.globalAlpha = isFound ? 1 : isAbove || this.isFound ? 0.4 : 1 - ((index * 7) % 5) * 0.05;
        context.fillStyle = colours[isFound ? "found" : profile.classOf(box.node)];
        context.fillRect(x, y, width > 3 ? width - 1 : width, FRAME_HEIGHT - 1);
        if (width < 28) continue;
        context.globalAlpha = 1;
        context.fillStyle = colours["on-frame"];
        const label = box.parent ? profile.label(index) : `all (${profile.format(box.total)})`;
        context.fillText(this.fit(context, label, width - 9, profile.functions[index].overload), x + 4, y + FRAME_HEIGHT / 2);
      }
    });
  }

  /**
   * Gives up outer namespaces before it cuts the end. An overload that is cut gets its number.
   * @param {CanvasRenderingContext2D} context
   * @param {string} label
   * @param {number} room
   * @param {number} overload
   */
  fit(context, label, room, overload) {
    const fits = (text) => context.measureText(text).width <= room;
    if (fits(label)) return label;
    let text = label.replace(/^(?:(?:[\w<…>]+::)+(?=[\w<…>]+::)|(?:[a-z]\w*\.)+(?=[A-Z][\w$]*\.))/, "");
    if (fits(text)) return text;
    text = text.slice(0, Math.ceil(room / 4));
    const end = overload ? `… #${overload}` : "…";
    while (text && !fits(text + end)) text = text.slice(0, Math.floor(text.length * 0.92));
    return fits(text + end) ? text + end : "…";
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / FRAME_HEIGHT)];
    return row?.find(({ x, width }) => event.offsetX >= x && event.offsetX < x + width)?.box;
  }

  /** @param {MouseEvent} event */
  describe(event) {
    const { profile } = this;
    const box = this.boxAt(event);
    this.canvas.style.cursor = box ? "pointer" : "";
    if (!box?.parent) return showTooltip(event);
    const { name, module } = profile.functions[profile.functionOf[box.node]];
    const self = this.isInverted ? "" : `; ${profile.format(profile.self[box.node])} in itself`;
    const weight = `${profile.format(box.total)}, ${formatShare(box.total, profile.total[0])}${self}`;
    return showTooltip(event, name, weight, [profile.classOf(box.node), module].filter(Boolean).join(" · "));
  }
}
