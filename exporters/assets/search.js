// The search box: what a query matches, and the keys that lead through the matches.
/* global formatCount */
/* exported SearchBox, stepAmong */

/**
 * @typedef {object} SearchActions
 * @property {(matches: boolean[] | null) => void} mark Told which symbols match; null if no search.
 * @property {() => string} summarize How much matches; empty if nothing does.
 * @property {(direction: number) => string} step Goes to the next match (1) or the previous one
 *   (-1), and says which that is.
 * @property {() => void} leave Gives the focus back to the view.
 */

const LONGEST_QUERY = 500;
const MOST_BACKTRACKING = 1e9;
// "[gap]", "sys_read_[k]" and "f [resume]" name frames, even in a recording that has none.
const FRAME_NAME = /^\[[^\]]*\]$|_\[k\]$| \[[a-z ]+\]$/i;

/** Whether a regular expression is sure to be done soon: "(.*)*x" would hang the page. Each
 * repetition can try every length, and each group every alternative.
 * @param {string} expression @param {Sym[]} symbols */
function isQuick(expression, symbols) {
  if (/\)[*+{]/.test(expression)) return false;
  const count = (/** @type {RegExp} */ sign) => expression.match(sign)?.length ?? 0;
  const repetitions = count(/[*+?{]|\\[1-9k]/g);
  const choices = (count(/\|/g) + 1) ** Math.max(1, count(/\(/g));
  const tries = symbols.reduce((sum, { name }) => sum + (name.length + 1) ** (repetitions + 1), 0);
  return tries * choices <= MOST_BACKTRACKING;
}

/** @param {string} query @returns {RegExp | null} */
function asExpression(query) {
  try {
    return FRAME_NAME.test(query) ? null : new RegExp(query, "i");
  } catch {
    return null; // "operator[" is a fair thing to look for.
  }
}

/** The match after or before the one at `index`, which is -1 if none has been visited.
 * @param {number} count @param {number} index @param {number} direction */
function stepAmong(count, index, direction) {
  const next = (Math.max(index, direction < 0 ? 0 : -1) + direction + count) % count;
  return { next, position: `${formatCount(next + 1)} of ${formatCount(count)}` };
}

class SearchBox {
  /**
   * @param {HTMLInputElement} input
   * @param {Element} status
   * @param {Sym[]} symbols
   * @param {SearchActions} actions
   */
  constructor(input, status, symbols, actions) {
    this.input = input;
    this.status = status;
    this.symbols = symbols;
    this.actions = actions;
    /** @type {boolean[] | null} */
    this.matches = null;
    /** Whether the query is an expression from a link that waits for the user's consent. */
    this.isHeldBack = false;
    input.maxLength = LONGEST_QUERY;
    input.autocomplete = "off";
    input.addEventListener("input", () => this.find(true));
  }

  /** Takes a query from the URL. @param {string} query */
  restore(query) {
    this.input.value = query.slice(0, LONGEST_QUERY);
    this.find(false);
  }

  /** A query is plain text if any name holds it, and otherwise a regular expression. Case is
   * ignored. @param {boolean} isTyped */
  find(isTyped) {
    const query = this.input.value.trim();
    const where = (/** @type {(name: string) => boolean} */ test) =>
      this.symbols.map(({ name }, index) => index > 0 && test(name));
    const plain = query.toLowerCase();
    this.matches = query ? where((name) => name.toLowerCase().includes(plain)) : null;
    const expression = this.matches?.includes(true) === false ? asExpression(query) : null;
    this.isHeldBack = expression !== null && !isTyped && !isQuick(query, this.symbols);
    if (expression && !this.isHeldBack) this.matches = where((name) => expression.test(name));
    this.actions.mark(this.matches);
    this.report();
  }

  report(position = "") {
    const summary = this.matches ? this.actions.summarize() || "no match" : "";
    this.status.textContent = this.isHeldBack
      ? "may be slow: Enter in the box runs it"
      : summary + (position && ` · ${position}, n for the next`);
  }

  /** @param {number} direction */
  step(direction) {
    if (this.matches) this.report(this.actions.step(direction));
  }

  /** Returns whether the key was the search's. @param {KeyboardEvent} event */
  onKey(event) {
    const { key } = event;
    if (event.target === this.input) {
      if (event.isComposing || (key !== "Enter" && key !== "Escape")) return true;
      if (key === "Escape") this.input.value = "";
      if (key === "Escape" || this.isHeldBack) this.find(true);
      this.input.blur();
      this.actions.leave();
      this.step(event.shiftKey ? -1 : 1);
    } else if (event.ctrlKey || event.metaKey || event.altKey) {
      return false;
    } else if (key === "/") {
      this.focus();
    } else if (key === "n" || key === "N") {
      this.step(key === "n" ? 1 : -1);
    } else {
      return false;
    }
    event.preventDefault();
    return true;
  }

  focus() {
    this.input.focus();
    this.input.select();
  }
}
