// The text below the timeline about the chosen call. Unlike a tooltip, it covers nothing, and can
// be selected.
/* global html, byId */
/* exported CallPanel */

class CallPanel {
  constructor() {
    this.button = byId("copy-values");
    this.values = "";
    this.button.addEventListener("click", () => this.copy());
  }

  /** With no lines, it is hidden.
   * @param {string[]} lines @param {string} values The arguments and the result: the last line. */
  show(lines, values) {
    this.values = values;
    byId("call").hidden = lines.length === 0;
    byId("call-text").replaceChildren(
      ...lines.filter(Boolean).map((line) => html("div", {}, line)),
    );
    this.button.hidden = values === "";
    this.button.textContent = "Copy values";
  }

  async copy() {
    try {
      await navigator.clipboard.writeText(this.values);
      this.button.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      getSelection()?.selectAllChildren(/** @type {Node} */ (byId("call-text").lastChild));
      this.button.textContent = "Selected: press Ctrl-C";
    }
  }
}
