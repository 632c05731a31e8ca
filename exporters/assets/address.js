// Keeps what a page shows in the fragment of its URL, so that Reload, Back and a shared link show
// the same. Anyone can write a fragment, so a page checks each value that it takes from one.
/* exported Address */

/** @typedef {Record<string, string>} PageState An empty value is a default, and is left out. */

// Browsers refuse to change the history more than about a hundred times in half a minute, which
// one drag of the timeline would exceed.
const WRITES_AT_ONCE = 30;
const WRITE_PERIOD_MS = 500;

class Address {
  /**
   * @param {string[]} steps The keys whose change makes a new entry in the history.
   * @param {() => PageState} describe
   * @param {(state: URLSearchParams) => void} restore
   */
  constructor(steps, describe, restore) {
    this.steps = steps;
    this.describe = describe;
    this.restore = restore;
    /** What the present entry stands for; null until it has been read. @type {PageState | null} */
    this.state = null;
    this.allowance = WRITES_AT_ONCE;
    this.lastWrite = 0;
    /** Set while the URL lags behind `state`. @type {number | undefined} */
    this.timer = undefined;
    addEventListener("popstate", () => {
      this.read();
      this.write("replaceState");
    });
  }

  read() {
    this.cancelWrite();
    this.restore(new URLSearchParams(location.hash.slice(1)));
    this.state = this.describe();
  }

  /** To be called after any change. All that one event changes becomes one entry. */
  update() {
    queueMicrotask(() => {
      const [before, after] = [this.state, this.describe()];
      if (!before || JSON.stringify(before) === JSON.stringify(after)) return;
      const isStep = this.steps.some((key) => before[key] !== after[key]);
      if (isStep && this.timer !== undefined) this.write("replaceState");
      this.state = after;
      if (isStep) this.write("pushState");
      else if (this.allowanceNow() >= 1) this.write("replaceState");
      else this.timer ??= setTimeout(() => this.write("replaceState"), WRITE_PERIOD_MS);
    });
  }

  allowanceNow() {
    const earned = (performance.now() - this.lastWrite) / WRITE_PERIOD_MS;
    return Math.min(WRITES_AT_ONCE, this.allowance + earned);
  }

  cancelWrite() {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  /** @param {"pushState" | "replaceState"} method */
  write(method) {
    this.cancelWrite();
    this.allowance = this.allowanceNow() - 1;
    this.lastWrite = performance.now();
    const pairs = Object.entries(this.state ?? {}).filter(([, value]) => value !== "");
    const url = new URL(location.href);
    url.hash = `${new URLSearchParams(pairs)}`;
    try {
      history[method](null, "", url);
    } catch {
      // A page in a sandboxed frame may not change its URL, and works without.
    }
  }
}
