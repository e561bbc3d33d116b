/* global byId, element, formatShare, formatTime, shortName */
/* exported showWaits */

const WAITS_AT_FIRST = 5;

/** @param {string[]} callers innermost first */
function describeCallers(callers) {
  return callers.map((name) => shortName(name)).join(" < ");
}

/** @param {string[]} stack root first */
function stackList(stack) {
  return element("ol", "stack", ...stack.toReversed().map((name) => Object.assign(element("li", "", shortName(name)), { title: name })));
}

/**
 * A line that opens to its whole stack.
 * @param {string[]} stack
 * @param {...(string | Node)} line
 */
function withStack(stack, ...line) {
  return stack?.length ? element("details", "", element("summary", "", ...line), stackList(stack)) : element("div", "plain", ...line);
}

/** @param {object} cause */
function describeActivity(cause) {
  if (!cause.state) return "";
  const place = cause.stack.length ? ` in ${describeCallers(cause.callers)}` : ", too briefly for a sample";
  if (cause.state === "blocked") return `, ${cause.object ? `blocked on ${cause.object}` : cause.wait}${place}`;
  const runnable = cause.runnable >= cause.time / 10 ? ` (${formatShare(cause.runnable, cause.time)} of it waiting for a CPU)` : "";
  return `, running${runnable}${place}`;
}

/**
 * @param {object} wait
 * @param {number} whole
 * @returns {Node}
 */
function causeList(wait, whole) {
  const items = (wait.causes ?? []).map((cause) => {
    const unknown = wait.is_lock ? "holder unknown" : `${wait.has_timeout ? "timed out, or " : ""}other side unknown`;
    const isSignalled = cause.relation === "waker" && wait.kind === "condition_variable";
    const who = cause.who ? [wait.is_lock ? "held by " : isSignalled ? "woken by " : "waiting for ", element("strong", "", cause.who)] : [unknown];
    const line = withStack(cause.stack, element("span", "part", formatShare(cause.time, whole)), ...who, describeActivity(cause));
    return element("li", "", line, causeList(cause, whole));
  });
  return element("ul", "causes", ...items);
}

/**
 * @param {object} wait
 * @param {number} longest
 */
function waitRow(wait, longest) {
  const time = element("div", "number share", formatTime(wait.time));
  time.style.setProperty("--share", formatShare(wait.time, longest));
  const line = withStack(wait.stack, element("strong", "", wait.object || wait.wait), ` in ${describeCallers(wait.callers)} `, element("span", "hint", `by ${wait.who}`));
  // A screen reader that tabs to the line would miss the time beside it.
  line.querySelector("summary")?.setAttribute("aria-description", `${formatTime(wait.time)} lost`);
  return element("div", "wait", time, element("div", "", line, causeList(wait, wait.time)));
}

/** @param {object[]} threads */
function deadlockBox(threads) {
  const title = threads.length > 1 ? `${threads.length} threads wait for each other` : "a thread waits for itself";
  const parts = threads.map(({ who, object, is_lock: isLock, waits_for: other, stack }) =>
    element("div", "", element("strong", "", who), ` waits on ${object}, ${isLock ? "held by" : "for"} ${other}`, stackList(stack)),
  );
  // It may scroll, and has nothing else that takes the focus.
  const list = Object.assign(element("div", "threads", ...parts), { tabIndex: 0, role: "group", ariaLabel: "The deadlocked threads" });
  return element("section", "deadlock", element("div", "bar", element("h2", "", `Deadlock: ${title}`)), list);
}

/**
 * @param {string} title
 * @param {object[]} waits
 */
function foldedWaits(title, waits) {
  const rows = waits.map((wait) => waitRow(wait, waits[0].time));
  return waits.length ? element("details", "more", element("summary", "", `${title} (${waits.length})`), ...rows) : "";
}

/** @param {{waits?: object[], deadlocks?: object[][]}} data */
function showWaits({ waits = [], deadlocks = [] }) {
  const real = waits.filter(({ idle }) => !idle);
  const apart = waits.filter(({ idle }) => idle).sort((a, b) => b.time - a.time);
  byId("deadlocks").append(...deadlocks.map(deadlockBox));
  byId("waits-section").hidden = !waits.length;
  byId("waits").append(
    ...real.slice(0, WAITS_AT_FIRST).map((wait) => waitRow(wait, real[0].time)),
    foldedWaits("Shorter waits", real.slice(WAITS_AT_FIRST)),
    foldedWaits("Idle: spare workers, housekeeping, and threads that slept throughout", apart),
  );
}
