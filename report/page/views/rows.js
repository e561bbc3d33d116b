/* exported Rows */

const ROWS_OF_KEY = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

/** A list or a table's body that is one stop for Tab. Arrows move within it, and a click, Enter or Space chooses a row. */
class Rows {
  /**
   * @param {HTMLElement} parent
   * @param {(key: string, event: MouseEvent | KeyboardEvent) => void} choose is given the row's data-key
   */
  constructor(parent, choose) {
    this.parent = parent;
    const chooseRow = (event) => {
      const key = event.target.closest("[data-key]")?.dataset.key;
      if (key !== undefined) choose(key, event);
    };
    parent.addEventListener("click", chooseRow);
    parent.addEventListener("focusin", (event) => this.makeStop(event.target));
    parent.addEventListener("keydown", (event) => {
      const rows = [...parent.children];
      if (event.key === "Enter" || event.key === " ") chooseRow(event);
      else if (event.key in ROWS_OF_KEY && !event.altKey) rows[Math.min(Math.max(rows.indexOf(event.target) + ROWS_OF_KEY[event.key], 0), rows.length - 1)].focus();
      else return;
      event.preventDefault();
    });
  }

  /** @param {HTMLElement} [row] */
  makeStop(row) {
    if (this.stop) this.stop.tabIndex = -1;
    this.stop = row;
    if (row) row.tabIndex = 0;
  }

  /**
   * The focus stays in the list.
   * @param {HTMLElement[]} rows
   */
  replace(rows) {
    const hadFocus = this.parent.contains(document.activeElement);
    const key = this.stop?.dataset.key;
    this.parent.replaceChildren();
    for (const row of rows) this.parent.append(Object.assign(row, { tabIndex: -1 }));
    this.makeStop((hadFocus && rows.find((row) => row.dataset.key === key)) || rows[0]);
    if (hadFocus) this.stop?.focus();
  }

  /** @param {(row: HTMLElement) => boolean} isChosen */
  mark(isChosen) {
    for (const row of this.parent.children) row.ariaSelected = isChosen(row);
  }

  /**
   * Scrolls only the list, and not the page, so that the row is in its middle unless it is in sight.
   * @param {HTMLElement} [row]
   */
  reveal(row) {
    const scroller = this.parent.closest(".scroller");
    if (!row || this.parent.contains(document.activeElement)) return;
    const top = row.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
    if (top < row.offsetHeight || top > scroller.clientHeight - row.offsetHeight) scroller.scrollTop += top - scroller.clientHeight / 2;
    this.makeStop(row);
  }
}
