// What every view needs. The scripts of a page are joined into one, so they share a scope. Text
// from a recording reaches the page only as text nodes.
/* exported html, svg, byId, formatTime, formatCount, formatShare, countOf, formatValue,
   fitLabel, readSymbols, Tooltip */
"use strict";

/** @typedef {"time" | "calls" | "samples"} Unit */
/** @typedef {[name: string, module: string, source: string, style: string]} SymbolRow */
/** @typedef {{name: string, module: string, source: string, style: string}} Sym */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @param {string} namespace
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function makeElement(namespace, tag, attributes, children) {
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function html(tag, attributes = {}, ...children) {
  const element = makeElement("http://www.w3.org/1999/xhtml", tag, attributes, children);
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function svg(tag, attributes = {}, ...children) {
  const element = makeElement("http://www.w3.org/2000/svg", tag, attributes, children);
  return /** @type {SVGElement} */ (element);
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Three significant digits: "850 ns", "12.3 µs". @param {number} ns */
function formatTime(ns) {
  if (ns < 999.5) return `${Math.round(ns)} ns`;
  if (ns < 999.5e3) return `${(ns / 1e3).toPrecision(3)} µs`;
  if (ns < 999.5e6) return `${(ns / 1e6).toPrecision(3)} ms`;
  return ns < 999.5e9 ? `${(ns / 1e9).toPrecision(3)} s` : `${formatCount(ns / 1e9)} s`;
}

/** @param {number} count */
function formatCount(count) {
  return Math.round(count).toLocaleString("en-US");
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return `${percent.toFixed(percent < 1 ? 2 : 1)}%`;
}

/** @param {number} count @param {string} noun */
function countOf(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} value @param {Unit} unit */
function formatValue(value, unit) {
  return unit === "time" ? formatTime(value) : countOf(value, unit.slice(0, -1));
}

/** As much of a name as fits a box; nothing if that is too little to read.
 * @param {string} name @param {number} pixels */
function fitLabel(name, pixels) {
  const room = Math.floor((pixels - 8) / 6.7);
  if (room < 3) return "";
  return name.length <= room ? name : `${name.slice(0, room - 1)}…`;
}

/** @param {SymbolRow[]} rows @returns {Sym[]} */
function readSymbols(rows) {
  return rows.map(([name, module, source, style]) => ({ name, module, source, style }));
}

class Tooltip {
  /** @param {Element} parent */
  constructor(parent) {
    this.box = html("div", { class: "tooltip", role: "status", hidden: "" });
    parent.append(this.box);
  }

  /** Shows lines near a point of the window. @param {string[]} lines @param {number} x
   * @param {number} y */
  show(lines, x, y) {
    const { box } = this;
    box.replaceChildren(...lines.filter(Boolean).map((line) => html("div", {}, line)));
    box.hidden = false;
    // Inside an SVG, "fixed" is relative to the picture and not to the window.
    box.style.left = box.style.top = "0";
    const { left, top, width, height } = box.getBoundingClientRect();
    const below = y + 18 + height < innerHeight;
    box.style.left = `${Math.max(4, Math.min(x + 12, innerWidth - width - 20)) - left}px`;
    box.style.top = `${(below ? y + 18 : Math.max(4, y - height - 14)) - top}px`;
  }

  hide() {
    this.box.hidden = true;
  }
}
