// A flame graph in an SVG group. Only the frames that are wide enough to see are in the document.
/* global svg, fitLabel, formatValue, formatShare, countOf, stepAmong */
/* exported FlameGraph */

/**
 * @typedef {[symbol: number, depth: number, offset: number, value: number, self: number,
 *   calls: string, lost: number, estimated: number, style: string, valueBefore?: number,
 *   selfBefore?: number]} FrameRow
 * @typedef {{unit: Unit, frames: FrameRow[], divisor: number, per: string}} FlameData Where runs
 *   are compared by a rate, `per` names it, and a value is shown divided by `divisor`.
 * @typedef {object} FlameOptions
 * @property {boolean} upward Whether the root is at the bottom.
 * @property {Tooltip} tooltip
 * @property {(rows: number) => number} resize Told the rows needed; returns the rows there are.
 * @property {(symbol: number) => void} onZoom
 */

const FLAME_ROW = 18;
const NARROWEST_FRAME = 0.3;
const NARROWEST_VISITED_FRAME = 4;

/** FNV-1a. @param {string} text */
function hashText(text, hash = 0x811c9dc5) {
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x1000193);
  return hash >>> 0;
}

class Frame {
  /** @param {FrameRow} row @param {number} index @param {Frame | undefined} parent */
  constructor(row, index, parent) {
    this.symbol = row[0];
    this.depth = row[1];
    this.offset = row[2];
    this.value = row[3];
    this.self = row[4];
    this.calls = row[5];
    this.lost = row[6];
    this.estimated = row[7];
    this.style = row[8];
    this.valueBefore = row[9];
    this.selfBefore = row[10];
    this.index = index;
    this.parent = parent;
    /** Stands for its path in a URL, and is the same in any graph that has that path. */
    this.key = "";
    /** @type {Frame[]} */
    this.children = [];
    parent?.children.push(this);
  }
}

class FlameGraph {
  /**
   * @param {SVGElement} group
   * @param {Sym[]} symbols
   * @param {FlameOptions} options
   */
  constructor(group, symbols, options) {
    this.group = group;
    this.symbols = symbols;
    this.options = options;
    /** @type {Unit} */
    this.unit = "time";
    this.divisor = 1;
    this.per = "";
    /** @type {Frame[]} */
    this.frames = [];
    /** The frames that are drawn, with their boxes. @type {Map<Frame, Element>} */
    this.boxes = new Map();
    /** @type {boolean[] | null} */
    this.matches = null;
    /** The frames that match, the widest first. @type {Frame[]} */
    this.found = [];
    this.visited = -1;
    /** @type {Frame | undefined} */
    this.zoomed = undefined;
    /** @type {Frame | undefined} */
    this.current = undefined;
    this.width = 0;
    this.cursor = svg("rect", { class: "cursor", rx: 2, height: FLAME_ROW - 1 });

    group.setAttribute("tabindex", "0");
    group.setAttribute("role", "application");
    group.setAttribute("aria-label", "Flame graph. Arrows move, Enter zooms, Escape zooms out.");
    group.addEventListener("pointermove", (event) => this.point(this.frameAt(event), event));
    group.addEventListener("pointerleave", () => this.point(undefined));
    group.addEventListener("blur", () => this.point(undefined));
    group.addEventListener("focus", () => {
      if (group.matches(":focus-visible")) this.point(this.current ?? this.zoomed);
    });
    group.addEventListener("click", (event) => {
      const frame = this.frameAt(event);
      if (frame) this.zoom(frame);
    });
    group.addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {FlameData} data */
  load(data) {
    /** @type {Frame[]} */
    const stack = [];
    this.unit = data.unit;
    this.divisor = data.divisor;
    this.per = data.per;
    this.frames = data.frames.map(
      (row, index) => (stack[row[1]] = new Frame(row, index, stack[row[1] - 1])),
    );
    const hashes = this.symbols.map(({ name }) => hashText(name));
    for (const parent of this.frames) {
      parent.children.forEach((frame, at) => {
        // Overloads share a name, and stand side by side.
        const previous = parent.children[at - 1];
        const isNamesake = previous && hashes[previous.symbol] === hashes[frame.symbol];
        const path = isNamesake ? `${previous.key}+` : `${parent.key}/`;
        frame.key = hashText(path, hashes[frame.symbol]).toString(36);
      });
    }
    this.zoomed = this.frames[0];
    this.current = undefined;
    this.search(this.matches);
  }

  /** @param {Frame | undefined} frame */
  zoom(frame) {
    if (!frame) return;
    this.zoomed = frame;
    this.draw();
    this.options.onZoom(frame.symbol);
  }

  /** Zooms to the frame that has a key, or out if none has. @param {string | null} key */
  zoomToKey(key) {
    this.zoom(this.frames.find((frame) => frame.key === key) ?? this.frames[0]);
  }

  /** @param {boolean[] | null} matches */
  search(matches) {
    this.matches = matches;
    this.found = this.frames.filter(({ symbol }) => matches?.[symbol]);
    this.found.sort((a, b) => b.value - a.value);
    this.visited = -1;
    this.draw();
  }

  /** How much of the whole the matches cover; empty if there is none. */
  summarizeMatches() {
    let covered = 0;
    let end = 0;
    for (const frame of this.frames) {
      if (!this.matches?.[frame.symbol] || frame.offset < end) continue;
      covered += frame.value;
      end = frame.offset + frame.value;
    }
    return covered > 0 ? `${formatShare(covered, this.frames[0].value)} matched` : "";
  }

  /** Goes to the next match, zooming only if that is out of sight. @param {number} direction */
  visitMatch(direction) {
    if (this.found.length === 0) return "";
    const { next, position } = stepAmong(this.found.length, this.visited, direction);
    const frame = this.found[(this.visited = next)];
    const showsIt = (/** @type {Frame} */ zoomed) =>
      (frame.value / zoomed.value) * this.width >= NARROWEST_VISITED_FRAME;
    if (!this.boxes.has(frame) || !showsIt(this.zoomed ?? frame)) {
      let outermost = frame;
      while (outermost.parent && showsIt(outermost.parent)) outermost = outermost.parent;
      this.zoom(outermost);
    }
    this.point(frame);
    return position;
  }

  /** @param {number} width */
  draw(width = this.width) {
    const { zoomed } = this;
    this.width = width;
    this.point(undefined);
    this.boxes.clear();
    const shown = [];
    for (let frame = zoomed?.parent; frame; frame = frame.parent) shown.push(frame);
    const scale = zoomed ? width / zoomed.value : 0;
    const pending = zoomed ? [zoomed] : [];
    for (let frame = pending.pop(); frame; frame = pending.pop()) {
      shown.push(frame);
      for (const child of frame.children) {
        if (child.value * scale >= NARROWEST_FRAME) pending.push(child);
      }
    }

    const rows = this.options.resize(
      shown.reduce((most, { depth }) => Math.max(most, depth + 1), 0),
    );
    const picture = document.createDocumentFragment();
    for (const frame of shown) {
      const y = (this.options.upward ? rows - 1 - frame.depth : frame.depth) * FLAME_ROW;
      picture.append(
        !zoomed || frame.depth < zoomed.depth
          ? this.drawFrame(frame, 0, y, width, true)
          : this.drawFrame(frame, (frame.offset - zoomed.offset) * scale, y, frame.value * scale),
      );
    }
    this.group.replaceChildren(picture);
  }

  /** @param {Frame} frame @param {number} x @param {number} y @param {number} room */
  drawFrame(frame, x, y, room, isAncestor = false) {
    const matched = this.matches?.[frame.symbol];
    const shape = { x, y, width: room > 2 ? room - 0.7 : room, height: FLAME_ROW - 1, rx: 2 };
    const box = svg("rect", { ...shape, class: matched ? "match" : frame.style });
    const isFaded = matched === undefined ? isAncestor : !matched;
    const group = svg("g", { "data-frame": frame.index, class: isFaded ? "faded" : "" }, box);
    if (frame.estimated) group.append(svg("rect", { ...shape, class: "estimated" }));
    if (frame.lost) {
      group.append(svg("rect", { ...shape, y: y + FLAME_ROW - 3, height: 2, class: "lost" }));
    }
    const label = fitLabel((frame.estimated ? "~" : "") + this.symbols[frame.symbol].name, room);
    if (label) group.append(svg("text", { x: x + 4, y: y + 12 }, label));
    this.boxes.set(frame, box);
    return group;
  }

  /** @param {Event} event @returns {Frame | undefined} */
  frameAt(event) {
    const target = /** @type {Element} */ (event.target).closest("[data-frame]");
    return target ? this.frames[Number(target.getAttribute("data-frame"))] : undefined;
  }

  /** Outlines and describes a frame. @param {Frame | undefined} frame
   * @param {PointerEvent} [pointer] */
  point(frame, pointer) {
    const box = frame && this.boxes.get(frame);
    if (!frame || !box) {
      this.cursor.remove();
      this.options.tooltip.hide();
      return;
    }
    this.current = frame;
    for (const name of ["x", "y", "width"]) {
      this.cursor.setAttribute(name, box.getAttribute(name) ?? "");
    }
    if (!this.cursor.isConnected) this.group.append(this.cursor);
    if (!pointer) box.scrollIntoView({ block: "nearest" });
    const { left, top } = box.getBoundingClientRect();
    this.options.tooltip.show(
      this.describe(frame),
      pointer?.clientX ?? left,
      pointer?.clientY ?? top + 4,
    );
  }

  /** @param {number} value */
  amount(value) {
    const rate = value / this.divisor;
    if (!this.per || rate >= 100 || rate === 0) return formatValue(rate, this.unit);
    return `${Number(rate.toPrecision(3))} ${this.unit === "time" ? "ns" : this.unit}`;
  }

  /** "+1.20 ms (+94.9%)". @param {number} before @param {number} after */
  change(before, after) {
    const size = Math.abs(after - before);
    if (size <= before * 1e-9) return "none";
    const sign = after > before ? "+" : "−";
    return `${sign}${this.amount(size)} (${before > 0 ? sign + formatShare(size, before) : "new"})`;
  }

  /** @param {Frame} frame */
  describe(frame) {
    const { name, module, source } = this.symbols[frame.symbol];
    const { value, self, valueBefore, selfBefore = 0 } = frame;
    const share = formatShare(value, this.frames[0].value);
    const mark = frame.estimated ? "~" : "";
    const per = this.per && ` ${this.per}`;
    return [
      name,
      [module, source].filter(Boolean).join(" · "),
      `${mark}${this.amount(value)}${per}, ${share} of all; self ${mark}${this.amount(self)}`,
      ...(valueBefore === undefined
        ? []
        : [
            `before: ${this.amount(valueBefore)}; self ${this.amount(selfBefore)}`,
            `change: ${this.change(valueBefore, value)}; self ${this.change(selfBefore, self)}`,
          ]),
      frame.calls,
      frame.estimated ? "An estimate: calls here or below were muted for part of the run" : "",
      frame.lost ? `${countOf(frame.lost, "event")} lost here` : "",
    ];
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const from = this.current && this.boxes.has(this.current) ? this.current : this.zoomed;
    if (!from || event.ctrlKey || event.metaKey || event.altKey) return;
    const row = [...this.boxes.keys()]
      .filter(({ depth }) => depth === from.depth)
      .sort((a, b) => a.offset - b.offset);
    const widest = from.children
      .filter((child) => this.boxes.has(child))
      .sort((a, b) => b.value - a.value)[0];
    /** @type {Record<string, Frame | undefined>} */
    const targets = {
      ArrowLeft: row[row.indexOf(from) - 1],
      ArrowRight: row[row.indexOf(from) + 1],
      ArrowUp: this.options.upward ? widest : from.parent,
      ArrowDown: this.options.upward ? from.parent : widest,
      Enter: from,
      Escape: this.frames[0],
    };
    if (!Object.hasOwn(targets, event.key)) return;
    event.preventDefault();
    if (event.key === "Enter" || event.key === "Escape") this.zoom(targets[event.key]);
    this.point(targets[event.key] ?? from);
  }
}
