/* global CLASSES, STATES, button, byId, element, formatShare, remember, swatch */
/* exported Controls */

/** The buttons, boxes and fields that stand for one field of the state each, and the summary above them. */
class Controls {
  /**
   * @param {Profile} profile
   * @param {Store} store
   */
  constructor(profile, store) {
    this.profile = profile;
    this.store = store;
    this.showSummary();
    this.stateBoxes = (profile.data.isWall ? STATES : []).map(({ name, label, colour }) => {
      const box = Object.assign(element("input", ""), { type: "checkbox", autocomplete: "off", onchange: () => store.toggle("without", name) });
      byId("states").append(element("label", "", box, " ", swatch(colour), label));
      return box;
    });
    this.weightOfMatches = remember((figures, isFound) => figures.weightWith(isFound));
    this.listOnce = remember((callees, hide) => this.listShaping(callees, hide));
    // Not on a mere resize, as when a phone shows its keyboard: that would wipe what is being typed.
    this.fillOnce = remember(({ search, root }) => {
      for (const [id, value] of Object.entries({ search, root, hide: "" })) if (byId(id).value !== value) byId(id).value = value;
    });
    this.listen();
  }

  showSummary() {
    const { data, sleeperCount } = this.profile;
    document.title = byId("title").textContent = byId("title").title = data.title;
    for (const [label, text] of data.quality) {
      const className = label === "Missing" || label === "Warning" ? "warning" : "";
      byId("quality").append(element("dt", className, label), element("dd", className, text));
    }
    document.body.classList.toggle("lacks-times", data.lacksTimes);
    byId("classes").append(...CLASSES.map((name) => element("span", "", swatch(name), name)));
    byId("sleepers-label").hidden = !sleeperCount;
    byId("sleepers-label").lastElementChild.textContent = `${sleeperCount} that slept throughout`;
  }

  listen() {
    const { store } = this;
    const on = (type, id, fieldsOf, gesture) => byId(id).addEventListener(type, (event) => store.change(fieldsOf(event.target), gesture));
    // A path of frames means nothing in a graph of another shape.
    const reshape = (type, id, fieldsOf) => on(type, id, (target) => ({ ...fieldsOf(target), zoom: "" }));
    on("click", "theme", () => ({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" }));
    on("click", "reset", () => ({ time: "", axis: "", thread: [] }));
    on("click", "unzoom", () => ({ zoom: "" }));
    on("change", "sleepers", ({ checked }) => ({ sleepers: checked }));
    on("change", "fold-trunk", ({ checked }) => ({ trunk: !checked }));
    on("input", "search", ({ value }) => ({ search: value }), "search");
    reshape("click", "top-down", () => ({ inverted: false }));
    reshape("click", "inverted", () => ({ inverted: true }));
    reshape("click", "managed", () => ({ frames: "managed" }));
    reshape("click", "native", () => ({ frames: "all" }));
    reshape("change", "no-inline", ({ checked }) => ({ noInline: checked }));
    reshape("change", "fold-recursion", ({ checked }) => ({ foldRecursion: checked }));
    reshape("change", "root", ({ value }) => ({ root: value.trim(), callees: "" }));
    reshape("change", "hide", ({ value }) => ({ hide: [...new Set([...store.state.hide, value.trim()])].filter(Boolean) }));
    // These two vanish when they are used.
    byId("reset").addEventListener("click", () => byId("thread-names").querySelector("[tabindex='0']")?.focus({ preventScroll: true }));
    byId("unzoom").addEventListener("click", () => byId("flame").focus({ preventScroll: true }));
    addEventListener("keydown", (event) => {
      if (event.target.matches("input:not([type=checkbox]), select") || event.ctrlKey || event.metaKey) return;
      if (event.key === "Escape") store.change({ zoom: "" });
      if (event.key !== "/") return;
      event.preventDefault();
      byId("search").focus();
      byId("search").select();
    });
  }

  /** @param {Scene} scene */
  draw({ state, range, chosenThreads, hasSleepers, canFoldNative, isManaged, figures, isFound }) {
    const pressed = { "top-down": !state.inverted, inverted: state.inverted, managed: isManaged, native: !isManaged };
    const checked = { sleepers: hasSleepers, "fold-trunk": !state.trunk, "no-inline": state.noInline, "fold-recursion": state.foldRecursion };
    for (const id in pressed) byId(id).ariaPressed = pressed[id];
    for (const id in checked) byId(id).checked = checked[id];
    this.fillOnce(state);
    this.stateBoxes.forEach((box, i) => Object.assign(box, { checked: !state.without.includes(STATES[i].name) }));
    this.listOnce(state.callees, state.hide);
    byId("frames").hidden = !canFoldNative;
    byId("sleepers").disabled = Boolean(state.root || state.callees || chosenThreads.length);
    byId("fold-trunk").disabled = state.inverted;
    byId("reset").hidden = !range && !chosenThreads.length && !state.axis;
    byId("matched").textContent = isFound ? `${formatShare(this.weightOfMatches(figures, isFound), figures.all)} matches` : "";
    byId("empty").hidden = figures.all > 0;
    const labels = [...new Set(chosenThreads.map(({ name }) => name))];
    const names = labels.slice(0, 3).join(", ") + (labels.length > 3 ? ` and ${labels.length - 3} more` : "");
    byId("chosen-threads").textContent = names;
    byId("scope").textContent = [names, range && `range ${state.time}`].filter(Boolean).join(" · ");
  }

  /**
   * @param {string} callees
   * @param {string[]} hide
   */
  listShaping(callees, hide) {
    const chip = (text, fields) => button("chip", `${text} ×`, `Remove: ${text}`, () => {
      this.store.change({ ...fields, zoom: "" });
      byId("flame").focus({ preventScroll: true });
    });
    byId("shaping").replaceChildren(
      ...(callees ? [chip(`callees of ${callees}`, { callees: "" })] : []),
      ...hide.map((pattern) => chip(`hide ${pattern}`, { hide: hide.filter((each) => each !== pattern) })),
    );
  }
}
