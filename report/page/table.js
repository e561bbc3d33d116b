/* global CLASSES, byId, element, formatShare, swatch */
/* exported FunctionTable */

const MOST_ROWS = 300;
const COLUMNS = [
  { key: "self", label: "Self", width: "140px", span: 2 },
  { key: "total", label: "Total", width: "140px", span: 2 },
  { key: "name", label: "Function", width: "", span: 1 },
  { key: "module", label: "Module", width: "18%", span: 1 },
];

/** The functions, and beside them the callers and callees of the one that is chosen. */
class FunctionTable {
  /** @param {import("./model.js").Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.sortKey = "self";
    this.isDescending = true;
    this.isFound = null;
    this.chosen = 0;
    this.headings = COLUMNS.map(({ key, label, width, span }) => {
      const heading = element("th", span > 1 ? "number" : "", label);
      heading.colSpan = span;
      heading.style.width = width;
      heading.addEventListener("click", () => {
        this.isDescending = key === this.sortKey ? !this.isDescending : span > 1;
        this.sortKey = key;
        this.draw();
      });
      return heading;
    });
    byId("functions").tHead.append(element("tr", "", ...this.headings));
  }

  update() {
    this.entries = this.profile.byFunction().map((entry) => ({ ...this.profile.functions[entry.index], ...entry }));
    this.draw();
  }

  /** @param {number} index of a function */
  choose(index) {
    this.chosen = index;
    this.draw();
  }

  /** @param {number} weight */
  weightCells(weight) {
    const share = formatShare(weight, this.profile.total[0]);
    const cell = element("td", "number share", weight ? share : "");
    cell.style.setProperty("--share", share);
    return [cell, element("td", "number", weight ? this.profile.format(weight) : "")];
  }

  /**
   * @param {number} index of a function
   * @param {number[]} weights
   */
  rowFor(index, weights) {
    const { name, kind, overload } = this.profile.functions[index];
    // The cell may cut off the parameters.
    const number = overload ? element("span", "hint", `#${overload} `) : "";
    const cell = element("td", "name", swatch(CLASSES[kind]), number, this.profile.label(index));
    const row = element("tr", "", ...weights.flatMap((weight) => this.weightCells(weight)), cell);
    cell.title = name;
    row.addEventListener("click", () => this.choose(index));
    return row;
  }

  draw() {
    const { sortKey: key, isDescending } = this;
    const order = (a, b) => (a[key] < b[key] ? -1 : Number(a[key] > b[key]));
    const entries = this.entries.filter(({ index }) => this.isFound?.[index] ?? true);
    entries.sort((a, b) => (isDescending ? order(b, a) : order(a, b)) || b.total - a.total);
    const shown = this.entries.find(({ index }) => index === this.chosen) ?? entries[0];
    const rows = entries.slice(0, MOST_ROWS).map(({ index, self, total, module }) => {
      const row = this.rowFor(index, [self, total]);
      row.append(element("td", "module", module));
      row.ariaSelected = index === shown.index;
      return row;
    });
    byId("functions").tBodies[0].replaceChildren(...rows);
    byId("listed").textContent = entries.length > MOST_ROWS ? `the first ${MOST_ROWS} of ${entries.length}; search for others` : "";
    this.headings.forEach((heading, i) => {
      heading.ariaSort = COLUMNS[i].key !== key ? null : isDescending ? "descending" : "ascending";
    });
    byId("chosen").textContent = shown ? this.profile.label(shown.index) : "No samples";
    for (const [id, weights] of Object.entries(this.profile.neighbours(shown?.index ?? -1))) {
      const heaviest = [...weights].sort((a, b) => b[1] - a[1]).slice(0, MOST_ROWS);
      byId(id).tBodies[0].replaceChildren(...heaviest.map(([index, weight]) => this.rowFor(index, [weight])));
      byId(id).hidden = !heaviest.length;
    }
  }
}
