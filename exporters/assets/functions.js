// A function's figures, as the table and the panel about one function both show them.
/* global html, svg, formatTime, formatCount, countOf */
/* exported FunctionFigures, columnsFor, swatch, describedList */

/**
 * @typedef {[symbol: number, estimates: Figure[], calls: number, total: number, self: number,
 *   samples: number, selfSamples: number, min: number, median: number, p99: number, max: number,
 *   bounds: number[], buckets: number[], slowest: [number, number] | null,
 *   countText: string, interval: string]} FunctionRow `countText` is empty for an exact count.
 * @typedef {{time: number, samples: number, hasCalls: boolean}} Totals
 * @typedef {"calls" | "total" | "self" | "samples" | "selfSamples" | "min" | "median" | "p99" |
 *   "max"} Figure
 * @typedef {{key: Figure, title: string, whole?: number}} Column
 */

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
