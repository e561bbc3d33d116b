/* global CLASSES, Flame, FunctionTable, Lanes, Profile, STATES, Timeline, byId, element, formatShare, formatTime, showWaits, swatch */

const profile = new Profile(JSON.parse(byId("profile").textContent));
const filter = { from: 0, to: Infinity, threads: new Uint8Array(profile.threads.length), states: STATES.map(() => true) };
const chosenThreads = new Set();
const table = new FunctionTable(profile);
const flame = new Flame(profile, (index) => table.choose(index));
const timeline = new Timeline(profile, filter, { onRange: update, onThread: chooseThread });
const lanes = new Lanes(profile, timeline);
const sleepers = timeline.tracks.filter(({ thread }) => thread.slept).length;

function showMatches() {
  const weight = flame.isFound ? profile.weightWith(flame.isFound) : 0;
  byId("matched").textContent = flame.isFound ? `${formatShare(weight, profile.total[0])} matches` : "";
}

function update() {
  const hasRange = filter.to !== Infinity;
  profile.threads.forEach((thread, index) => {
    filter.threads[index] = chosenThreads.size ? chosenThreads.has(index) : !thread.slept || byId("sleepers").checked;
  });
  profile.select(filter);
  byId("reset").hidden = !hasRange && !chosenThreads.size;
  byId("selection").textContent = hasRange ? `${formatTime(filter.from)} to ${formatTime(filter.to)}` : "Drag to choose a range";
  timeline.draw();
  flame.update();
  table.update();
  showMatches();
}

/**
 * @param {number} index
 * @param {boolean} isAdded
 */
function chooseThread(index, isAdded) {
  const wasChosen = chosenThreads.has(index) && (isAdded || chosenThreads.size === 1);
  if (!isAdded) chosenThreads.clear();
  if (wasChosen) chosenThreads.delete(index);
  else chosenThreads.add(index);
  update();
}

function search() {
  const text = byId("search").value.toLowerCase();
  flame.isFound = table.isFound = text ? Uint8Array.from(profile.functions, ({ name }) => name.toLowerCase().includes(text)) : null;
  flame.draw();
  table.draw();
  showMatches();
}

/** @param {boolean} isInverted */
function invert(isInverted) {
  flame.isInverted = byId("inverted").ariaPressed = isInverted;
  byId("top-down").ariaPressed = !isInverted;
  flame.unzoom();
  flame.scrollPastTrunk();
}

function showChoiceOfFrames() {
  byId("frames").hidden = !profile.canFold;
  byId("managed").ariaPressed = profile.rowNode === profile.managedNode;
  byId("native").ariaPressed = profile.rowNode === profile.wholeNode;
}

/** @param {Uint32Array} nodes by row */
function chooseFrames(nodes) {
  profile.rowNode = nodes;
  showChoiceOfFrames();
  flame.path = [];
  update();
  flame.scrollPastTrunk();
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").textContent = isDark ? "Light" : "Dark";
  flame.draw();
  timeline.draw();
  lanes.draw();
}

function showSummary() {
  document.title = byId("title").textContent = byId("title").title = profile.data.title;
  for (const [label, text] of profile.data.quality) {
    const className = label === "Missing" || label === "Warning" ? "warning" : "";
    byId("quality").append(element("dt", className, label), element("dd", className, text));
  }
  byId("classes").append(...CLASSES.map((name) => element("span", "", swatch(name), name)));
  (profile.data.isWall ? STATES : []).forEach(({ label, colour }, state) => {
    const box = Object.assign(element("input", ""), { type: "checkbox", checked: true });
    box.addEventListener("change", () => {
      filter.states[state] = box.checked;
      update();
    });
    byId("states").append(element("label", "", box, " ", swatch(colour), label));
  });
  // If all of them slept, as in a program that hangs, then that is the profile.
  byId("sleepers").checked = sleepers === timeline.tracks.length;
  byId("sleepers-label").hidden = !sleepers || byId("sleepers").checked;
  byId("sleepers-label").lastElementChild.textContent = `${sleepers} that slept throughout`;
}

function listen() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  setTheme(prefersDark.matches);
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  byId("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
  byId("sleepers").addEventListener("change", update);
  byId("search").addEventListener("input", search);
  byId("top-down").addEventListener("click", () => invert(false));
  byId("inverted").addEventListener("click", () => invert(true));
  byId("managed").addEventListener("click", () => chooseFrames(profile.managedNode));
  byId("native").addEventListener("click", () => chooseFrames(profile.wholeNode));
  byId("unzoom").addEventListener("click", () => flame.unzoom());
  byId("reset").addEventListener("click", () => {
    Object.assign(filter, { from: 0, to: Infinity });
    chosenThreads.clear();
    update();
  });
  addEventListener("keydown", (event) => {
    if (event.target === byId("search")) return;
    if (event.key === "Escape") flame.unzoom();
    if (event.key !== "/") return;
    event.preventDefault();
    byId("search").focus();
  });
  // Also when the page gains a scroll bar.
  new ResizeObserver(() => {
    if (timeline.left + timeline.columns === timeline.scroller.clientWidth) return;
    timeline.layOut();
    lanes.draw();
  }).observe(timeline.scroller);
  new ResizeObserver(() => flame.layOut()).observe(flame.scroller);
}

showSummary();
showChoiceOfFrames();
showWaits(profile.data);
timeline.layOut();
update();
flame.scrollPastTrunk();
listen();
