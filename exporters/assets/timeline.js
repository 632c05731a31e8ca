// The lanes of a timeline on a canvas. What it costs to draw depends on the canvas's size and not
// on the number of blocks, because those that share a pixel are skipped by binary search.
/* global byId, fitLabel, formatTime, formatCount, Pen */
/* exported Timeline */

/**
 * @typedef {{blocks: number[], values: Record<number, string>, context: number[]}} RowData Four
 *   numbers a block: the time since the last one ended, its length, its symbol, and twice the
 *   number of slices in it, plus one if they are estimates. `context` lists the blocks of muted
 *   callers, whose lengths are not known.
 * @typedef {{name: string, program: string, pid: number, sampled: boolean, rows: RowData[]}}
 *   LaneData
 * @typedef {[lane: number, time: number, text: string]} Mark Lanes count from 1; 0 is the run.
 * @typedef {{lanes: LaneData[], marks: Mark[]}} TimelineData
 * @typedef {{row: TimelineRow, index: number}} Block
 */

const LANE_ROW = 18;
const LANE_TITLE = 26;
const RULER = 26;
const SHORTEST_VIEW_NS = 20;

class TimelineRow {
  /** @param {RowData} data @param {LaneData} lane @param {number} top */
  constructor({ blocks, values, context }, lane, top) {
    this.blocks = blocks;
    this.values = values;
    this.context = new Set(context);
    this.lane = lane;
    this.top = top;
    this.length = blocks.length / 4;
    this.starts = new Float64Array(this.length);
    this.ends = new Float64Array(this.length);
    for (let index = 0, time = 0; index < this.length; index++) {
      this.starts[index] = time += blocks[4 * index];
      this.ends[index] = time += blocks[4 * index + 1];
    }
  }

  /** @param {number} index */
  block(index) {
    const tally = this.blocks[4 * index + 3];
    return {
      start: this.starts[index],
      end: this.ends[index],
      symbol: this.blocks[4 * index + 2],
      slices: Math.floor(tally / 2),
      estimated: tally % 2 === 1,
    };
  }

  /** The first block from `low` on that ends at or after a time. @param {number} time */
  firstEnding(time, low = 0) {
    for (let high = this.length; low < high;) {
      const middle = (low + high) >> 1;
      if (this.ends[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

class Timeline {
  /**
   * @param {TimelineData} data
   * @param {Sym[]} symbols
   * @param {Tooltip} tooltip
   * @param {(symbol: number) => void} onChoose
   */
  constructor(data, symbols, tooltip, onChoose) {
    this.symbols = symbols;
    this.tooltip = tooltip;
    this.onChoose = onChoose;
    this.marks = data.marks;
    this.scroller = byId("lanes");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("lanes-canvas"));
    /** @type {TimelineRow[]} */
    this.rows = [];
    /** @type {boolean[] | null} */
    this.matches = null;
    /** @type {Block | undefined} */
    this.chosen = undefined;

    let top = RULER;
    this.lanes = data.lanes.map((lane) => ({ ...lane, top: 0, bottom: 0 }));
    for (const lane of [...this.lanes].sort((a, b) => a.pid - b.pid)) {
      lane.top = top;
      top += LANE_TITLE;
      for (const row of lane.rows) {
        this.rows.push(new TimelineRow(row, lane, top));
        top += LANE_ROW;
      }
      lane.bottom = top += 8;
    }
    byId("lanes-extent").style.height = `max(100%, ${top}px)`;
    const filled = this.rows.filter((row) => row.length > 0);
    this.first = filled.reduce(
      (time, row) => Math.min(time, row.starts[0]),
      filled[0]?.starts[0] ?? 0,
    );
    this.last = filled.reduce((time, row) => Math.max(time, row.ends[row.length - 1]), this.first);
    this.from = this.first;
    this.span = Math.max(this.last - this.first, SHORTEST_VIEW_NS);
    this.listen();
  }

  listen() {
    const { canvas, scroller } = this;
    let dragged = 0;
    scroller.addEventListener("scroll", () => this.draw());
    scroller.addEventListener("keydown", (event) => this.onKey(event));
    scroller.addEventListener("blur", () => this.tooltip.hide());
    canvas.addEventListener("pointerleave", () => this.tooltip.hide());
    canvas.addEventListener("pointerdown", (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return this.hover(event);
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      scroller.scrollTop -= event.movementY;
      this.pan(-event.movementX / canvas.clientWidth);
    });
    canvas.addEventListener("click", (event) => dragged < 4 && this.choose(this.blockAt(event)));
    canvas.addEventListener("dblclick", (event) => this.fit(this.blockAt(event)));
    canvas.addEventListener(
      "wheel",
      (event) => {
        const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
        if (!event.ctrlKey && !event.metaKey && !sideways) return;
        event.preventDefault();
        if (sideways) this.pan(event.deltaX / canvas.clientWidth);
        else this.zoom(Math.exp(event.deltaY / 250), event.offsetX / canvas.clientWidth);
      },
      { passive: false },
    );
    byId("zoom-in").addEventListener("click", () => this.zoom(0.5));
    byId("zoom-out").addEventListener("click", () => this.zoom(2));
    byId("zoom-reset").addEventListener("click", () => this.zoom(Infinity));
  }

  /** @param {number} from @param {number} span */
  view(from, span) {
    this.span = Math.max(Math.min(span, this.last - this.first), SHORTEST_VIEW_NS);
    this.from = Math.max(this.first, Math.min(from, this.last - this.span));
    this.tooltip.hide();
    this.draw();
  }

  /** `anchor` is the share of the width that stays in place. @param {number} factor */
  zoom(factor, anchor = 0.5) {
    const span = Math.max(this.span * factor, SHORTEST_VIEW_NS);
    this.view(this.from + (this.span - span) * anchor, span);
  }

  /** @param {number} widths */
  pan(widths) {
    this.view(this.from + widths * this.span, this.span);
  }

  /** @param {Block | undefined} block */
  fit(block) {
    if (!block) return;
    const { start, end } = block.row.block(block.index);
    this.view(start - (end - start) * 0.05, (end - start) * 1.1);
  }

  /** @param {Block | undefined} block */
  choose(block) {
    this.chosen = block;
    if (block) {
      const { start, end, symbol } = block.row.block(block.index);
      const { scroller } = this;
      const lowest = block.row.top + 2 * LANE_ROW - scroller.clientHeight;
      scroller.scrollTop = Math.min(
        Math.max(scroller.scrollTop, lowest),
        block.row.top - 2 * RULER,
      );
      if (end < this.from || start > this.from + this.span)
        this.view(start - this.span / 2, this.span);
      this.onChoose(symbol);
    }
    this.draw();
  }

  /** Goes to a call, or to its moment if it was thinned out.
   * @param {number} symbol @param {number} start @param {number} duration */
  reveal(symbol, start, duration) {
    const call = this.rows
      .map((row) => ({ row, index: row.firstEnding(start + duration) }))
      .find(({ row, index }) => row.starts[index] === start && row.block(index).symbol === symbol);
    this.view(start - duration, 3 * duration);
    this.fit(call);
    this.choose(call);
    this.scroller.focus();
    this.describeChosen();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    /** @param {number} rows @param {number} blocks */
    const move = (rows, blocks) => {
      const row = this.chosen ? this.rows[this.rows.indexOf(this.chosen.row) + rows] : this.rows[0];
      if (!row) return;
      const time = Math.max(this.from, this.chosen?.row.starts[this.chosen.index] ?? 0);
      const index =
        this.chosen && blocks ? this.chosen.index + blocks : row.firstEnding(time + 0.5);
      this.choose({ row, index: Math.max(0, Math.min(index, row.length - 1)) });
    };
    /** @type {Record<string, () => void>} */
    const actions = {
      w: () => this.zoom(2 / 3),
      "+": () => this.zoom(2 / 3),
      s: () => this.zoom(1.5),
      "-": () => this.zoom(1.5),
      a: () => this.pan(-0.2),
      d: () => this.pan(0.2),
      arrowleft: () => move(0, -1),
      arrowright: () => move(0, 1),
      arrowup: () => move(-1, 0),
      arrowdown: () => move(1, 0),
      enter: () => this.fit(this.chosen),
      escape: () => this.zoom(Infinity),
    };
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
    if (event.key.startsWith("Arrow")) this.describeChosen();
  }

  /** @param {number} time */
  xOf(time) {
    return ((time - this.from) / this.span) * this.canvas.clientWidth;
  }

  /** @param {MouseEvent} event @returns {Block | undefined} */
  blockAt({ offsetX, offsetY }) {
    const y = offsetY + this.scroller.scrollTop;
    const row = this.rows.find(({ top }) => y >= top && y < top + LANE_ROW);
    if (!row || offsetY < RULER) return undefined;
    const index = row.firstEnding(
      this.from + ((offsetX - 1) / this.canvas.clientWidth) * this.span,
    );
    return this.xOf(row.starts[index]) <= offsetX + 1 ? { row, index } : undefined;
  }

  /** Where a mark's flag is, from the top of the canvas. @param {Mark} mark */
  flagOf([lane, time]) {
    const y = lane ? this.lanes[lane - 1].top + LANE_TITLE - this.scroller.scrollTop : RULER;
    return { x: Math.max(0, Math.min(this.xOf(time), this.canvas.clientWidth)), y };
  }

  /** Marks outside the run's first and last call show at the edges. */
  visibleMarks() {
    return this.marks.filter(([, time]) => {
      const clamped = Math.max(this.first, Math.min(time, this.last));
      return clamped >= this.from && clamped <= this.from + this.span;
    });
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const near = this.visibleMarks().filter((mark) => {
      const { x, y } = this.flagOf(mark);
      return Math.abs(x - event.offsetX) < 6 && Math.abs(y - 5 - event.offsetY) < 8;
    });
    const block = this.blockAt(event);
    const lines = block ? this.describe(block) : near.slice(0, 8).map(([, , text]) => text);
    if (lines.length > 0) this.tooltip.show(lines, event.clientX, event.clientY);
    else this.tooltip.hide();
  }

  describeChosen() {
    if (!this.chosen) return;
    const { row, index } = this.chosen;
    const { left, top } = this.canvas.getBoundingClientRect();
    this.tooltip.show(
      this.describe(this.chosen),
      left + Math.max(0, this.xOf(row.starts[index])),
      top + row.top - this.scroller.scrollTop + 4,
    );
  }

  /** @param {Block} block */
  describe({ row, index }) {
    const { start, end, symbol, slices, estimated } = row.block(index);
    const { name } = this.symbols[symbol];
    const kind = row.lane.sampled ? "sampled frames" : "calls";
    return [
      slices > 1 ? `${formatCount(slices)} short ${kind}, merged` : name,
      slices > 1 ? `the longest is of ${name}` : "",
      row.context.has(index)
        ? `at ${formatTime(start)}`
        : `${row.lane.sampled ? "sampled for " : ""}${formatTime(end - start)}, from ${formatTime(start)}`,
      row.values[index] ?? (estimated ? "Holds estimates or muted callers" : ""),
    ];
  }

  draw() {
    const { canvas, scroller } = this;
    const { clientWidth: width, clientHeight: height, scrollTop } = scroller;
    if (width === 0) return;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
    const pen = new Pen(canvas);
    byId("range").textContent =
      this.rows.length === 0
        ? "There are no calls and no samples."
        : `${formatTime(this.span)} in view, from ${formatTime(this.from)}`;

    const ticks = this.ticks(width);
    for (const { x } of ticks) pen.box("--wash", x, RULER, 1, height);
    for (const lane of this.lanes) {
      const y = lane.top - scrollTop;
      if (y > height || lane.bottom < scrollTop) continue;
      pen.box("--line", 0, lane.bottom - scrollTop, width, 1);
      const end = pen.text("--ink", lane.name, 12, y + 17, "600 12px system-ui, sans-serif");
      pen.text("--muted", `${lane.program}, process ${lane.pid}`, end + 10, y + 17);
    }
    for (const row of this.rows) {
      const y = row.top - scrollTop;
      if (y > -LANE_ROW && y < height) this.drawRow(pen, row, y, width);
    }
    if (this.chosen) {
      const { row, index } = this.chosen;
      const x = Math.max(-2, this.xOf(row.starts[index]));
      const right = Math.min(width + 2, this.xOf(row.ends[index]));
      pen.outline(x, row.top - scrollTop, Math.max(1, right - x), LANE_ROW - 1);
    }

    pen.box("--card", 0, 0, width, RULER);
    pen.box("--line", 0, RULER - 1, width, 1);
    for (const { x, label } of ticks) {
      pen.box("--line", x, 8, 1, RULER - 8);
      pen.text("--muted", label, x + 5, 17);
    }
    for (const mark of this.visibleMarks()) {
      const { x, y } = this.flagOf(mark);
      if (y < RULER) continue;
      pen.flag(x, y);
      if (mark[0]) pen.box("lost", x - 0.5, y, 1, this.lanes[mark[0] - 1].rows.length * LANE_ROW);
    }
  }

  /** Round times, a hundred pixels or more apart. @param {number} width */
  ticks(width) {
    const least = Math.max(1, (this.span * 110) / width);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const thousands = Math.max(0, Math.min(3, Math.floor(Math.log10(this.from + this.span) / 3)));
    const unit = 1000 ** thousands;
    const decimals = Math.max(0, Math.ceil(Math.log10(unit / step) - 1e-9));
    const first = Math.ceil(this.from / step);
    return Array.from({ length: Math.ceil(this.span / step) }, (_, count) => {
      const time = (first + count) * step;
      const label = `${(time / unit).toFixed(decimals)} ${["ns", "µs", "ms", "s"][thousands]}`;
      return { x: Math.round(this.xOf(time)), label };
    });
  }

  /** @param {Pen} pen @param {TimelineRow} row @param {number} y @param {number} width */
  drawRow(pen, row, y, width) {
    const scale = width / this.span;
    for (let index = row.firstEnding(this.from); index < row.length;) {
      const { start, end, symbol, slices, estimated } = row.block(index);
      const x = Math.max(0, (start - this.from) * scale);
      if (x > width) break;
      const room = Math.max(1, Math.min(width, (end - this.from) * scale) - x);
      const { name, style } = this.symbols[symbol];
      const matched = this.matches?.[symbol];
      pen.context.globalAlpha = matched === false ? 0.45 : 1;
      pen.box(matched ? "match" : style, x, y, room > 3 ? room - 0.7 : room, LANE_ROW - 1);
      if (room > 8 && (estimated || slices > 1)) pen.stripes(x, y, room, estimated ? 6 : 0);
      const label = slices > 1 ? `${formatCount(slices)} merged` : (estimated ? "~" : "") + name;
      if (room > 28) pen.label(fitLabel(label, room), x + 4, y + 12);
      index = row.firstEnding(this.from + (x + room + 0.5) / scale, index + 1);
    }
    pen.context.globalAlpha = 1;
  }
}
