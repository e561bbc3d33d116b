/* global Rows, byId, element, remember, shareCell, shortName */
/* exported Source */

const REMARK_OF_FILE = { changed: "has changed since the recording, so its text is not shown", missing: "was not found" };

/** The chosen function's source lines beside its instructions. Choosing one marks the others of its line. */
class Source {
  /**
   * @param {Profile} profile
   * @param {Store} store
   */
  constructor(profile, store) {
    this.profile = profile;
    /** @type {Map<number, object>} by function, what `sonde annotate --json` prints */
    this.annotations = new Map(profile.data.annotations.map((annotation) => [annotation.function, annotation]));
    const choose = (line) => store.change({ function: profile.functions[this.chosen].key, line: line === store.state.line ? "" : line });
    this.lines = new Rows(byId("lines").tBodies[0], choose);
    this.instructions = new Rows(byId("instructions").tBodies[0], (line, event) => {
      const { target } = event.target.closest("tr").dataset;
      const rows = [...this.instructions.parent.children];
      const destination = target && (event.key === "Enter" || event.target.matches(".jump")) && rows.find((row) => row.dataset.address === target);
      if (destination) destination.focus();
      else choose(line);
    });
    this.listOnce = remember((chosen) => this.list(chosen));
    this.markOnce = remember((chosen, line) => this.mark(line));
    byId("source").hidden = !this.annotations.size;
  }

  /** @param {Scene} scene */
  draw({ state, chosen }) {
    this.chosen = chosen;
    this.listOnce(chosen);
    this.markOnce(chosen, state.line);
  }

  /** @param {number} chosen */
  list(chosen) {
    const { files = [], code = [], notes = [], total = 0 } = this.annotations.get(chosen) ?? {};
    const name = chosen ? this.profile.label(chosen) : "";
    byId("annotated").textContent = total
      ? `${name}: shares of its ${this.profile.format(total)} in the whole recording`
      : `This page has only the ${this.annotations.size} hottest functions. 'sonde annotate' shows any${name && `, such as ${name}`}`;
    byId("notes").replaceChildren(...notes.map((note) => element("li", "", note)));
    this.lines.replace(files.flatMap((file) => this.rowsOfFile(file, total)));
    this.instructions.replace(code.flatMap((part) => this.rowsOfCode(part, total)));
    for (const { parent } of [this.lines, this.instructions]) parent.closest(".scroller").hidden = !parent.children.length;
  }

  /** @param {string} line */
  mark(line) {
    for (const rows of [this.lines, this.instructions]) {
      const all = [...rows.parent.children];
      rows.mark((row) => Boolean(line) && row.dataset.key === line);
      const hottest = all.reduce((best, row) => (Number(row.dataset.total) > Number(best.dataset.total ?? 0) ? row : best), all[0]);
      rows.reveal(all.find((row) => row.ariaSelected === "true") ?? hottest);
    }
  }

  /** @param {string} text */
  static heading(text) {
    return element("tr", "heading", Object.assign(element("td", "", text), { colSpan: 4, title: text }));
  }

  /**
   * @param {{self: number, total: number}} weights
   * @param {number} whole
   * @param {string} line as in State.line
   * @param {...Node} cells
   */
  static row({ self, total }, whole, line, ...cells) {
    const row = element("tr", "", shareCell(self, whole), shareCell(total, whole), ...cells);
    Object.assign(row.dataset, { key: line, total });
    return row;
  }

  /**
   * @param {{path: string, state: string, lines: object[]}} file
   * @param {number} whole
   */
  rowsOfFile({ path, state, lines }, whole) {
    return [Source.heading(`${path} ${REMARK_OF_FILE[state] ?? ""}`), ...lines.map((line, i) => {
      const row = Source.row(line, whole, `${path}:${line.number}`, element("td", "number hint", line.number), element("td", "code", line.text ?? ""));
      row.classList.toggle("after-gap", i > 0 && lines[i - 1].number + 1 < line.number);
      return row;
    })];
  }

  /**
   * @param {{architecture: string, host: string, instructions: object[]}} code
   * @param {number} whole
   */
  rowsOfCode({ architecture, host, instructions }, whole) {
    const isOwn = host === this.profile.functions[this.chosen].name;
    let lastPlace = "";
    return [Source.heading(isOwn ? architecture : `${architecture}, inlined into ${shortName(host)}`), ...instructions.map((instruction) => {
      const { address, text, file, line, inlined, callee, jump_target: target, is_jump_target: isTarget } = instruction;
      const place = [line ? `${file?.split("/").at(-1)}:${line}` : "", inlined.length ? `inlined ${inlined.map((name) => shortName(name)).join(" › ")}` : ""].join(" ").trim();
      const cell = element("td", "code", element("span", target ? "jump" : "", callee ? `${text}  → ${shortName(callee)}` : text), element("span", "place", place === lastPlace ? "" : place));
      const row = Source.row(instruction, whole, line ? `${file}:${line}` : "", element("td", "number hint", `${isTarget ? "▸ " : ""}${address}`), cell);
      Object.assign(row.dataset, { address, target: target ?? "" });
      row.classList.toggle("inlined", inlined.length > 0);
      row.classList.toggle("after-gap", Boolean(instruction.is_after_gap));
      cell.title = lastPlace = place;
      return row;
    })];
  }
}
