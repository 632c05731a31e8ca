// A flame graph in an SVG group. Only the frames that are wide enough to see are in the document.
/* global svg, fitLabel, formatValue, formatShare, countOf */
/* exported FlameGraph */

/**
 * @typedef {[symbol: number, depth: number, offset: number, value: number, self: number,
 *   calls: string, lost: number, estimated: number, style: string, valueBefore?: number,
 *   selfBefore?: number]} FrameRow
 * @typedef {{unit: Unit, frames: FrameRow[]}} FlameData
 * @typedef {object} FlameOptions
 * @property {boolean} upward Whether the root is at the bottom.
 * @property {Tooltip} tooltip
 * @property {(rows: number) => number} resize Told the rows needed; returns the rows there are.
 * @property {(symbol: number) => void} onZoom
 */

const FLAME_ROW = 18;
const NARROWEST_FRAME = 0.3;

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
    /** @type {Frame[]} */
    this.frames = [];
    /** The frames that are drawn, with their boxes. @type {Map<Frame, Element>} */
    this.boxes = new Map();
    /** @type {boolean[] | null} */
    this.matches = null;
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
    this.frames = data.frames.map(
      (row, index) => (stack[row[1]] = new Frame(row, index, stack[row[1] - 1])),
    );
    this.zoomed = this.frames[0];
    this.current = undefined;
  }

  /** @param {Frame | undefined} frame */
  zoom(frame) {
    if (!frame) return;
    this.zoomed = frame;
    this.draw();
    this.options.onZoom(frame.symbol);
  }

  /** Marks frames, and says how much of the whole they cover. @param {boolean[] | null} matches */
  search(matches) {
    this.matches = matches;
    this.draw();
    if (!matches || this.frames.length === 0) return "";
    let covered = 0;
    let end = 0;
    for (const frame of this.frames) {
      if (!matches[frame.symbol] || frame.offset < end) continue;
      covered += frame.value;
      end = frame.offset + frame.value;
    }
    return covered > 0 ? `${formatShare(covered, this.frames[0].value)} matched` : "no match";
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
          ? this.drawFrame(frame, 0, y, width, "ancestor")
          : this.drawFrame(frame, (frame.offset - zoomed.offset) * scale, y, frame.value * scale),
      );
    }
    this.group.replaceChildren(picture);
  }

  /** @param {Frame} frame @param {number} x @param {number} y @param {number} room */
  drawFrame(frame, x, y, room, role = "") {
    const matched = this.matches?.[frame.symbol];
    const shape = { x, y, width: room > 2 ? room - 0.7 : room, height: FLAME_ROW - 1, rx: 2 };
    const box = svg("rect", { ...shape, class: matched ? "match" : frame.style });
    const dimming = matched === false ? "unmatched" : role;
    const group = svg("g", { "data-frame": frame.index, class: dimming }, box);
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

  /** @param {Frame} frame */
  describe(frame) {
    const { name, module, source } = this.symbols[frame.symbol];
    const amount = (/** @type {number} */ value) => formatValue(value, this.unit);
    const share = formatShare(frame.value, this.frames[0].value);
    const mark = frame.estimated ? "~" : "";
    return [
      name,
      [module, source].filter(Boolean).join(" · "),
      `${mark}${amount(frame.value)}, ${share} of all; self ${mark}${amount(frame.self)}`,
      frame.valueBefore === undefined
        ? ""
        : `before: ${amount(frame.valueBefore)}; self ${amount(frame.selfBefore ?? 0)}`,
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
    if (!(event.key in targets)) return;
    event.preventDefault();
    if (event.key === "Enter" || event.key === "Escape") this.zoom(targets[event.key]);
    this.point(targets[event.key] ?? from);
  }
}
