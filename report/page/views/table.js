/* global CLASSES, Rows, STATES, button, byId, element, remember, shareCell, swatch */
/* exported FunctionTable */

const MOST_ROWS = 300;

/** The functions, and beside them the callers and callees of the one that is chosen. */
class FunctionTable {
  /**
   * @param {Profile} profile
   * @param {Store} store
   */
  constructor(profile, store) {
    const choose = (key) => store.change({ function: key, line: "" });
    this.profile = profile;
    this.states = profile.data.isWall ? STATES : [];
    this.rows = new Rows(byId("functions").tBodies[0], choose);
    this.neighbours = Object.fromEntries(["callers", "callees"].map((id) => [id, new Rows(byId(id).tBodies[0], (key) => {
      choose(key);
      // The list that had the focus may now be empty.
      if (byId(id).hidden) byId("only-callees").focus({ preventScroll: true });
    })]));
    const columns = [["self", "Self", "weight"], ["total", "Total", "weight"], ...this.states.map(({ name, heading }) => [name, heading, "state"]),
      ["name", "Function", ""], ["module", "Module", "module"]];
    this.headings = columns.map(([key, label, className]) => {
      const isText = key === "name" || key === "module";
      const [first, second] = isText ? [key, `-${key}`] : [`-${key}`, key];
      const heading = element("th", isText ? className : `number ${className}`, button("sort", label, null, () => store.change({ sort: store.state.sort === first ? second : first })));
      return { key, heading: Object.assign(heading, { colSpan: className === "weight" ? 2 : 1, scope: "col" }) };
    });
    byId("functions").tHead.append(element("tr", "", ...this.headings.map(({ heading }) => heading)));
    byId("functions").classList.toggle("has-states", profile.data.isWall);
    byId("only-callees").addEventListener("click", () => {
      const { key } = profile.functions[this.chosen];
      store.change({ callees: store.state.callees === key ? "" : key, function: key, root: "", zoom: "" });
    });
    this.listOnce = remember((figures, listed) => this.list(figures, listed));
    this.markOnce = remember((listed, key) => {
      this.rows.mark((row) => row.dataset.key === key);
      this.rows.reveal(this.rows.parent.querySelector("[aria-selected=true]"));
    });
    this.listNeighboursOnce = remember((figures, chosen) => this.listNeighbours(figures, chosen));
  }

  /** @param {Scene} scene */
  draw({ state, figures, listed, chosen }) {
    const { name, key } = this.profile.functions[chosen];
    this.chosen = chosen;
    this.listOnce(figures, listed);
    this.markOnce(listed, key);
    this.listNeighboursOnce(figures, chosen);
    for (const column of this.headings) column.heading.ariaSort = state.sort === column.key ? "ascending" : state.sort === `-${column.key}` ? "descending" : null;
    Object.assign(byId("chosen"), { textContent: chosen ? this.profile.label(chosen) : "No function", title: chosen ? name : "" });
    Object.assign(byId("only-callees"), { hidden: !chosen, ariaPressed: state.callees === key });
  }

  /**
   * @param {number} index of a function
   * @param {number[]} weights
   * @param {number} all
   * @param {number[]} [byState]
   */
  rowFor(index, weights, all, byState = []) {
    const { name, key, kind, overload } = this.profile.functions[index];
    const amount = (weight) => element("td", "number", weight ? this.profile.format(weight) : "");
    // The cell may cut off the parameters.
    const number = overload ? element("span", "hint", `#${overload} `) : "";
    const cell = Object.assign(element("td", "name", swatch(CLASSES[kind]), number, this.profile.label(index)), { title: name });
    const row = element("tr", "", ...weights.flatMap((weight) => [shareCell(weight, all), amount(weight)]), ...byState.map(amount), cell);
    row.dataset.key = key;
    return row;
  }

  /**
   * @param {Figures} figures
   * @param {FunctionFigures[]} listed
   */
  list({ all }, listed) {
    this.rows.replace(listed.slice(0, MOST_ROWS).map((entry) => {
      const row = this.rowFor(entry.index, [entry.self, entry.total], all, this.states.map(({ name }) => entry[name]));
      row.append(element("td", "module", this.profile.functions[entry.index].module));
      return row;
    }));
    byId("listed").textContent = listed.length > MOST_ROWS ? `the first ${MOST_ROWS} of ${listed.length}; search for others` : "";
  }

  /**
   * @param {Figures} figures
   * @param {number} chosen
   */
  listNeighbours(figures, chosen) {
    for (const [id, weights] of Object.entries(figures.neighbours(chosen || -1))) {
      const heaviest = [...weights.keys()].filter((index) => weights[index]).sort((a, b) => weights[b] - weights[a]).slice(0, MOST_ROWS);
      this.neighbours[id].replace(heaviest.map((index) => this.rowFor(index, [weights[index]], figures.all)));
      byId(id).hidden = !heaviest.length;
    }
  }
}
