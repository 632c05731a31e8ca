// The table of functions, and the panel about one of them.
/* global html, svg, byId, formatTime, formatCount, formatShare, formatValue, countOf */
/* exported FunctionFigures, FunctionTable, FunctionDetails, swatch, describedList */

/**
 * @typedef {[symbol: number, estimates: Figure[], calls: number, total: number, self: number,
 *   samples: number, selfSamples: number, min: number, median: number, p99: number, max: number,
 *   bounds: number[], buckets: number[], slowest: [number, number] | null,
 *   countText: string, interval: string]} FunctionRow `countText` is empty for an exact count.
 * @typedef {[caller: number, callee: number, calls: number, total: number, samples: number,
 *   estimated: number, countText: string, interval: string]} EdgeRow
 * @typedef {{time: number, samples: number, hasCalls: boolean}} Totals
 * @typedef {"calls" | "total" | "self" | "samples" | "selfSamples" | "min" | "median" | "p99" |
 *   "max"} Figure
 * @typedef {{key: Figure, title: string, whole?: number}} Column
 */

const ROWS_AT_ONCE = 200;

class FunctionFigures {
  /** @param {FunctionRow} row */
  constructor(row) {
    this.symbol = row[0];
    this.estimated = row[1].includes("calls");
    this.estimates = row[1];
    this.calls = row[2];
    this.total = row[3];
    this.self = row[4];
    this.samples = row[5];
    this.selfSamples = row[6];
    this.min = row[7];
    this.median = row[8];
    this.p99 = row[9];
    this.max = row[10];
    /** Where each bucket starts, and where the last one ends. */
    this.bounds = row[11];
    this.buckets = row[12];
    this.slowest = row[13];
    this.countText = row[14] || formatCount(this.calls);
    this.interval = row[15];
  }

  /** @param {Figure} key */
  format(key) {
    if (key === "samples" || key === "selfSamples") return formatCount(this[key]);
    if (key === "calls") return this.countText;
    const isLatency = key !== "total" && key !== "self";
    if (isLatency && this.buckets.length === 0) return "–";
    const mark = this.estimates.includes(isLatency ? "calls" : key) ? "~" : "";
    return mark + formatTime(this[key]);
  }

  /** The buckets as bars. One that holds anything is at least a pixel high.
   * @param {number} step @param {number} height */
  bars(step, height) {
    const most = Math.max(...this.buckets, 1);
    return this.buckets.map((count, index) => {
      const size = count > 0 ? Math.max(1.5, (height * count) / most) : 0;
      const range = this.bounds
        .slice(index, index + 2)
        .map(formatTime)
        .join(" to ");
      return svg(
        "rect",
        { x: index * step, y: height - size, width: step * 0.85, height: size, rx: 1 },
        svg("title", {}, `${range}: ${countOf(count, "call")}`),
      );
    });
  }
}

/** @param {Totals} totals @returns {Column[]} */
function columnsFor({ time, samples, hasCalls }) {
  /** @type {Column[]} */
  const traced = [
    { key: "total", title: "Total", whole: time },
    { key: "self", title: "Self", whole: time },
    { key: "calls", title: "Calls" },
    { key: "median", title: "Median" },
    { key: "p99", title: "p99" },
    { key: "max", title: "Max" },
  ];
  /** @type {Column[]} */
  const sampled = [
    { key: "samples", title: "Samples", whole: samples },
    { key: "selfSamples", title: "Self samples", whole: samples },
  ];
  return [...(hasCalls ? traced : []), ...(samples > 0 ? sampled : [])];
}

/** @param {string} style */
function swatch(style) {
  return svg(
    "svg",
    { class: "swatch", viewBox: "0 0 9 9", "aria-hidden": "true" },
    svg("rect", { class: style, width: 9, height: 9, rx: 2 }),
  );
}

/** The children of a dl. @param {string[][]} pairs */
function describedList(pairs) {
  return pairs.map(([term, text]) => html("div", {}, html("dt", {}, term), html("dd", {}, text)));
}

class FunctionTable {
  /**
   * @param {FunctionFigures[]} functions
   * @param {Sym[]} symbols
   * @param {Totals} totals
   * @param {(symbol: number) => void} onChoose
   */
  constructor(functions, symbols, totals, onChoose) {
    this.functions = [...functions];
    this.symbols = symbols;
    this.hasCalls = totals.hasCalls;
    this.columns = columnsFor(totals);
    this.onChoose = onChoose;
    this.limit = ROWS_AT_ONCE;
    this.chosen = 0;
    /** @type {boolean[] | null} */
    this.matches = null;

    /** @type {{key: Figure | "name", title: string, whole?: number}[]} */
    const sortable = [{ key: "name", title: "Function" }, ...this.columns];
    for (const { key, title, whole } of sortable) {
      const button = html("button", {}, title);
      const wide = whole !== undefined || key === "calls";
      const heading = html("th", { id: `by-${key}`, class: wide ? "wide" : "" }, button);
      button.addEventListener("click", () => this.sort(key));
      byId("columns").append(heading);
    }
    if (this.hasCalls) {
      byId("columns").append(html("th", { class: "wide" }, html("span", {}, "Latency")));
    }
    byId("more").addEventListener("click", () => {
      this.limit *= 5;
      this.draw();
    });
    byId("rows").addEventListener("keydown", (event) => {
      const row = /** @type {HTMLElement} */ (event.target);
      const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[
        event.key
      ];
      if (!(next instanceof HTMLElement)) return;
      event.preventDefault();
      next.focus();
    });
    this.sort(this.columns[0]?.key ?? "name");
  }

  /** Sorting by the same column again turns the order round. @param {Figure | "name"} key */
  sort(key) {
    const heading = byId(`by-${key}`);
    const before = heading.getAttribute("aria-sort");
    const ascending = before === null ? key === "name" : before === "descending";
    for (const other of byId("columns").children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const { compare } = new Intl.Collator("en");
    this.functions.sort(
      (a, b) =>
        (ascending ? 1 : -1) *
        (key === "name"
          ? compare(this.symbols[a.symbol].name, this.symbols[b.symbol].name)
          : a[key] - b[key]),
    );
    this.draw();
  }

  /** @param {number} symbol */
  mark(symbol) {
    this.chosen = symbol;
    const rows = [...byId("rows").children];
    const current = rows.find((row) => row.getAttribute("data-symbol") === `${symbol}`);
    for (const row of rows) {
      row.setAttribute("aria-current", `${row === current}`);
      row.setAttribute("tabindex", row === (current ?? rows[0]) ? "0" : "-1");
    }
  }

  draw() {
    const found = this.functions.filter(({ symbol }) => this.matches?.[symbol] ?? true);
    byId("rows").replaceChildren(...found.slice(0, this.limit).map((row) => this.drawRow(row)));
    byId("more").hidden = found.length <= this.limit;
    byId("more").textContent = `Show more of ${formatCount(found.length)}`;
    this.mark(this.chosen);
  }

  /** @param {FunctionFigures} figures */
  drawRow(figures) {
    const { name, module, style } = this.symbols[figures.symbol];
    const row = html(
      "tr",
      { "data-symbol": figures.symbol },
      html(
        "td",
        { class: "name", title: name },
        swatch(style),
        html("span", {}, name),
        html("span", { class: "muted" }, module),
      ),
    );
    for (const { key, whole } of this.columns) {
      const share = whole && formatShare(figures[key], whole);
      const cell = html("td", share ? { class: "share", title: share } : {}, figures.format(key));
      if (key === "calls" && figures.interval) {
        cell.append(
          html("span", { class: "muted", title: "95% interval" }, ` ${figures.interval}`),
        );
      }
      if (share) cell.style.setProperty("--share", `calc(${share} * 0.8)`);
      row.append(cell);
    }
    if (this.hasCalls) {
      row.append(
        html(
          "td",
          {},
          svg(
            "svg",
            { class: "spark", viewBox: "0 0 88 16" },
            svg("line", { x2: 88, y1: 15.5, y2: 15.5 }),
            ...figures.bars(88 / Math.max(figures.buckets.length, 16), 15),
          ),
        ),
      );
    }
    row.addEventListener("focus", () => this.onChoose(figures.symbol));
    return row;
  }
}

class FunctionDetails {
  /**
   * @param {FunctionFigures[]} functions
   * @param {EdgeRow[]} edges
   * @param {Sym[]} symbols
   * @param {Totals} totals
   * @param {{choose: (symbol: number) => void,
   *   reveal: (symbol: number, start: number, duration: number) => void}} actions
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
    jump.addEventListener("click", () => this.actions.reveal(symbol, ...slowest));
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
      .slice(0, ROWS_AT_ONCE)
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
