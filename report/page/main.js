/* global Axis, Controls, Flame, FunctionTable, Lanes, Profile, Source, Store, Threads, byId, hideTooltip, sceneMaker, showWaits */

// An input changes the store's state. A scene is worked out from that, and every view is drawn from the scene.
const profile = new Profile(JSON.parse(byId("profile").textContent));
const sceneOf = sceneMaker(profile);
const store = new Store(draw);
const axis = new Axis(profile, store);
const views = [new Controls(profile, store), axis, new Lanes(profile, store, axis), new Threads(profile, store, axis),
  new Flame(profile, store), new FunctionTable(profile, store), new Source(profile, store)];
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {State} state */
function draw(state) {
  const isDark = state.theme ? state.theme === "dark" : prefersDark.matches;
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").textContent = isDark ? "Light theme" : "Dark theme";
  hideTooltip();
  const scene = sceneOf(state);
  for (const view of views) view.draw(scene);
}

showWaits(profile.data);
draw(store.state);
prefersDark.addEventListener("change", () => draw(store.state));
addEventListener("resize", () => draw(store.state));
// What is under the pointer may have changed.
for (const type of ["scroll", "pointerout", "keydown"]) addEventListener(type, hideTooltip, true);
