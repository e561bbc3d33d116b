/* exported Store */

/**
 * All that the user has chosen. The page is drawn from this alone, and the address has each field that is not as here.
 * @typedef {typeof INITIAL_STATE} State
 */
const INITIAL_STATE = {
  time: "", // the range, as --time takes it
  axis: "", // the part of the recording that the timeline shows, in the same form
  thread: [], // labels; none stands for all
  without: [], // names of STATES
  sleepers: false,
  lane: [], // the counters that were added or removed
  frames: "", // "managed" or "all"; otherwise as the report would choose
  noInline: false,
  root: "",
  callees: "", // a function's key
  hide: [],
  foldRecursion: false,
  inverted: false,
  trunk: false, // it is unfolded
  zoom: "", // the hashes of the functions down to a frame, with dots between
  search: "",
  sort: "-self", // a column, after a minus if it descends
  function: "", // a function's key
  line: "", // FILE:NUMBER in its source
  theme: "", // "light" or "dark"; otherwise the system's
};

/** Browsers refuse more than 20 changes of the history a second. */
const HISTORY_INTERVAL_MS = 100;

/** @param {State} state */
function addressOf(state) {
  const fields = new URLSearchParams();
  for (const [key, initial] of Object.entries(INITIAL_STATE))
    for (const value of state[key] === initial ? [] : [state[key]].flat()) fields.append(key, value === true ? "1" : value);
  return `#${fields}`;
}

/** @returns {State} */
function stateOfAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const read = (key, initial) => {
    if (Array.isArray(initial)) return fields.getAll(key).filter(Boolean);
    return initial === false ? fields.get(key) === "1" : (fields.get(key) ?? initial);
  };
  return Object.fromEntries(Object.entries(INITIAL_STATE).map(([key, initial]) => [key, read(key, initial)]));
}

/** Keeps the state, the address and the history in step. */
class Store {
  /** @param {(state: State) => void} draw */
  constructor(draw) {
    this.draw = draw;
    this.state = stateOfAddress();
    addEventListener("popstate", () => {
      clearTimeout(this.timer);
      this.timer = this.gesture = null;
      this.draw((this.state = stateOfAddress()));
    });
  }

  /**
   * @param {Partial<State>} fields
   * @param {string} [gesture] Changes in a row with the same one, as from typing, are one step of the history.
   */
  change(fields, gesture) {
    const state = { ...this.state, ...fields };
    if (addressOf(state) !== addressOf(this.state)) {
      if (gesture && gesture === this.gesture) {
        this.timer ??= setTimeout(() => this.amendHistory(), HISTORY_INTERVAL_MS);
      } else {
        if (this.timer) this.amendHistory();
        history.pushState(null, "", addressOf(state));
      }
      this.gesture = gesture;
    }
    this.draw((this.state = state));
  }

  /**
   * Adds an item to a list, or removes it if it is there.
   * @param {keyof State} key
   * @param {string} item
   */
  toggle(key, item) {
    const list = this.state[key];
    this.change({ [key]: list.includes(item) ? list.filter((each) => each !== item) : [...list, item] });
  }

  amendHistory() {
    clearTimeout(this.timer);
    this.timer = null;
    history.replaceState(null, "", addressOf(this.state));
  }
}
