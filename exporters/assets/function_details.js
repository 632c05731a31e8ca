// The panel about the chosen function: its figures, its latency, and its callers and callees.
/* global html, svg, byId, formatTime, formatCount, formatShare, formatValue, columnsFor, swatch,
   describedList */
/* exported FunctionDetails */

/**
 * @typedef {[caller: number, callee: number, calls: number, total: number, samples: number,
 *   estimated: number, countText: string, interval: string]} EdgeRow
 */

const MOST_RELATIVES = 200;

class FunctionDetails {
  /**
   * @param {FunctionFigures[]} functions
   * @param {EdgeRow[]} edges
   * @param {Sym[]} symbols
   * @param {Totals} totals
   * @param {{choose: (symbol: number) => void,
   *   reveal: (start: number, duration: number, symbol: number) => void}} actions
   */
  constructor(functions, edges, symbols, totals, actions) {
    this.functions = new Map(functions.map((figures) => [figures.symbol, figures]));
    this.edges = edges;
    this.symbols = symbols;
    this.totals = totals;
    this.actions = actions;
  }

  /** @param {number} symbol */
  show(symbol) {
    const figures = this.functions.get(symbol);
    if (!figures) return;
    const { name, module, source, style } = this.symbols[symbol];
    const panel = byId("details");
    const hadFocus = panel.contains(document.activeElement);
    const heading = html("h3", { tabindex: -1 }, swatch(style), name);
    const facts = columnsFor(this.totals).map(({ key, title }) => [title, figures.format(key)]);
    if (figures.interval) facts.push(["95% interval of calls", figures.interval]);
    const { hasCalls, time, samples } = this.totals;
    const share = hasCalls
      ? formatShare(figures.total, time)
      : formatShare(figures.samples, samples);
    panel.replaceChildren(
      heading,
      html(
        "p",
        { class: "muted" },
        [`${share} of all`, module, source].filter(Boolean).join(" · "),
      ),
      figures.estimated
        ? html("p", { class: "estimate" }, "Estimated: it was muted for part of the run.")
        : "",
      html("dl", {}, ...describedList(facts)),
      ...this.latency(figures),
      ...this.relatives("Callers", symbol, 1),
      ...this.relatives("Callees", symbol, 0),
    );
    if (hadFocus) heading.focus();
  }

  /** @param {FunctionFigures} figures */
  latency(figures) {
    const { buckets, slowest, symbol } = figures;
    if (!slowest || buckets.length === 0) return [];
    const width = 294;
    const step = width / Math.max(buckets.length, 12);
    const label = (/** @type {number} */ at, anchor = "start") =>
      svg("text", { x: at * step, y: 88, "text-anchor": anchor }, formatTime(figures.bounds[at]));
    const drawn = buckets.length * step;
    const labels = [label(0)];
    if (drawn > 100) labels.push(label(buckets.length, "end"));
    if (drawn > 180) labels.push(label(buckets.length >> 1, "middle"));
    const jump = html(
      "button",
      { id: "slowest" },
      `Show the slowest call, ${formatTime(slowest[1])}`,
    );
    jump.addEventListener("click", () => this.actions.reveal(...slowest, symbol));
    return [
      html("h2", {}, "Latency"),
      svg(
        "svg",
        { class: "histogram", viewBox: `0 0 ${width} 92`, role: "img", "aria-label": "Latency" },
        svg("line", { x2: width, y1: 73.5, y2: 73.5 }),
        ...figures.bars(step, 73),
        ...labels,
      ),
      jump,
    ];
  }

  /** @param {string} title @param {number} symbol @param {0 | 1} end Where in an edge it is. */
  relatives(title, symbol, end) {
    const weight = this.totals.hasCalls ? 3 : 4;
    const edges = this.edges.filter((edge) => edge[end] === symbol);
    const sum = edges.reduce((total, edge) => total + edge[weight], 0);
    const buttons = edges
      .sort((a, b) => b[weight] - a[weight])
      .slice(0, MOST_RELATIVES)
      .map((edge) => {
        const [, , calls, total, samples, estimated, countText, interval] = edge;
        const count = countText || (calls ? formatCount(calls) : "");
        const other = edge[end === 0 ? 1 : 0];
        const { name } = this.symbols[other];
        const mark = estimated ? "~" : "";
        const amount =
          samples > 0 && total === 0 ? formatValue(samples, "samples") : formatTime(total);
        const button = html(
          "button",
          { class: "relative", title: name },
          html("span", { class: "name" }, name),
          html("span", { class: "muted" }, count && `${count}× ${interval}`.trim()),
          html("span", {}, total + samples > 0 ? mark + amount : ""),
        );
        button.style.setProperty("--share", formatShare(edge[weight], sum));
        button.addEventListener("click", () => this.actions.choose(other));
        return button;
      });
    const rest = edges.length - buttons.length;
    const remark = rest > 0 ? `and ${formatCount(rest)} more` : edges.length > 0 ? "" : "None";
    return [
      html("h2", {}, title),
      html("div", { id: title.toLowerCase() }, ...buttons),
      html("p", { class: "muted" }, remark),
    ];
  }
}
