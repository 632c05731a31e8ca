// The lanes of a timeline on a canvas. What it costs to draw depends on the canvas's size and not
// on the number of blocks, because those that share a pixel are skipped by binary search.
/* global byId, fitLabel, formatTime, formatCount, countOf, stepAmong, Pen, TimelineRow,
   CallPanel */
/* exported Timeline */

/**
 * @typedef {[lane: number, time: number, text: string]} Mark Lanes count from 1; 0 is the run.
 * @typedef {{lanes: LaneData[], marks: Mark[]}} TimelineData
 * @typedef {{row: TimelineRow, index: number}} Block
 */

const LANE_ROW = 18;
const LANE_TITLE = 26;
const RULER = 26;
const SHORTEST_VIEW_NS = 20;
const CALLERS_IN_SIGHT = 3;
// Lets the last rows scroll away from the bottom edge.
const ROOM_BELOW_LANES = 160;

class Timeline {
  /**
   * @param {TimelineData} data
   * @param {Sym[]} symbols
   * @param {Tooltip} tooltip
   * @param {(symbol: number) => void} onChoose
   * @param {() => void} onMove Told when the range or the chosen call changes.
   */
  constructor(data, symbols, tooltip, onChoose, onMove) {
    this.symbols = symbols;
    this.tooltip = tooltip;
    this.onChoose = onChoose;
    this.onMove = onMove;
    this.panel = new CallPanel();
    this.marks = data.marks;
    this.scroller = byId("lanes");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("lanes-canvas"));
    /** @type {TimelineRow[]} */
    this.rows = [];
    /** @type {boolean[] | null} */
    this.matches = null;
    /** The blocks that match, in the order of time, once asked for. @type {Block[] | undefined} */
    this.found = undefined;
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
    byId("lanes-extent").style.height = `max(100%, ${top + ROOM_BELOW_LANES}px)`;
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
    this.onMove();
  }

  /** @returns {PageState} */
  state() {
    const { chosen, from, span } = this;
    return {
      range: span < this.last - this.first ? `${Math.round(from)}-${Math.round(from + span)}` : "",
      call: chosen ? `${this.rows.indexOf(chosen.row)}-${chosen.index}` : "",
    };
  }

  /** @param {URLSearchParams} state */
  restore(state) {
    const pair = (/** @type {string} */ key) =>
      /^(\d{1,18})-(\d{1,18})$/
        .exec(state.get(key) ?? "")
        ?.slice(1)
        .map(Number);
    const [number, index] = pair("call") ?? [-1, 0];
    const row = this.rows[number];
    const call = row && index < row.length ? { row, index } : undefined;
    this.choose(call);
    if (call) this.scrollToTop(row);
    const [from, until] = pair("range") ?? [0, 0];
    this.view(from, until > from ? until - from : Infinity);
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
    this.panel.show(block ? this.describe(block) : [], block?.row.values[block.index] ?? "");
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
    this.tooltip.hide();
    this.draw();
    this.onMove();
  }

  /** Leaves the room below a row to its callees. @param {TimelineRow} row */
  scrollToTop(row) {
    const callers = row.top - CALLERS_IN_SIGHT * LANE_ROW;
    const title = row.lane.top;
    this.scroller.scrollTop = (callers <= title + LANE_TITLE ? title : callers) - RULER;
    this.draw();
  }

  /** Goes to a stretch of time, and to the block that is most nearly the same stretch. That is
   * chosen if it is the very call, which may have been thinned out.
   * @param {number} start @param {number} duration @param {number} [symbol] */
  reveal(start, duration, symbol) {
    const end = start + duration;
    /** @type {Block | undefined} */
    let nearest;
    let best = 0;
    for (const row of this.rows) {
      for (let index = row.firstEnding(start); row.starts[index] <= end; index++) {
        const block = row.block(index);
        if (symbol !== undefined && block.symbol !== symbol) continue;
        const shared = Math.min(end, block.end) - Math.max(start, block.start) + 1;
        const spanned = Math.max(end, block.end) - Math.min(start, block.start) + 1;
        const likeness = shared / spanned + Number(block.start === start && block.end >= end);
        if (likeness > best) [nearest, best] = [{ row, index }, likeness];
      }
    }
    const call = best > 1 ? nearest : undefined;
    this.view(start - duration * 0.05, duration * 1.1);
    this.fit(call);
    this.choose(call);
    if (nearest) this.scrollToTop(nearest.row);
    this.scroller.focus();
  }

  /** @param {boolean[] | null} matches */
  search(matches) {
    this.matches = matches;
    this.found = undefined;
    this.draw();
  }

  matchingBlocks() {
    if (this.found) return this.found;
    /** @type {Block[]} */
    const found = [];
    for (const row of this.rows) {
      for (let index = 0; index < row.length; index++) {
        if (this.matches?.[row.block(index).symbol]) found.push({ row, index });
      }
    }
    return (this.found = found.sort((a, b) => a.row.starts[a.index] - b.row.starts[b.index]));
  }

  summarizeMatches() {
    const { length } = this.matchingBlocks();
    return length > 0 ? countOf(length, "block") : "";
  }

  /** @param {number} direction */
  visitMatch(direction) {
    const found = this.matchingBlocks();
    if (found.length === 0) return "";
    const { chosen } = this;
    const at = found.findIndex(({ row, index }) => row === chosen?.row && index === chosen.index);
    const { next, position } = stepAmong(found.length, at, direction);
    const { start, end } = found[next].row.block(found[next].index);
    if (this.xOf(end) - this.xOf(start) < 4)
      this.view(start - 2 * (end - start), 5 * (end - start));
    this.choose(found[next]);
    return position;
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

  /** @param {Block} block */
  describe({ row, index }) {
    const { start, end, symbol, slices, estimated } = row.block(index);
    const { name } = this.symbols[symbol];
    const kind = row.lane.sampled ? "sampled frames" : "calls";
    const when = row.context.has(index)
      ? `at ${formatTime(start)}`
      : `${row.lane.sampled ? "sampled for " : ""}${formatTime(end - start)}, from ${formatTime(start)}`;
    return [
      slices > 1 ? `${formatCount(slices)} short ${kind}, merged` : name,
      slices > 1 ? `the longest is of ${name}` : "",
      `${when}, on ${row.lane.name}`,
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
      pen.context.globalAlpha = matched === false ? 0.3 : 1;
      pen.box(matched ? "match" : style, x, y, room > 3 ? room - 0.7 : room, LANE_ROW - 1);
      if (room > 8 && (estimated || slices > 1)) pen.stripes(x, y, room, estimated ? 6 : 0);
      pen.context.globalAlpha = 1;
      const label = slices > 1 ? `${formatCount(slices)} merged` : (estimated ? "~" : "") + name;
      if (room > 28) pen.label(fitLabel(label, room), x + 4, y + 12, matched === false);
      index = row.firstEnding(this.from + (x + room + 0.5) / scale, index + 1);
    }
  }
}
