// The blocks at one depth of a timeline's lane, in the order of time.
/* exported TimelineRow */

/**
 * @typedef {{blocks: number[], values: Record<number, string>, context: number[]}} RowData Four
 *   numbers a block: the time since the last one ended, its length, its symbol, and twice the
 *   number of slices in it, plus one if they are estimates. `context` lists the blocks of muted
 *   callers, whose lengths are not known.
 * @typedef {{name: string, program: string, pid: number, sampled: boolean, rows: RowData[]}}
 *   LaneData
 */

class TimelineRow {
  /** @param {RowData} data @param {LaneData & {top: number}} lane @param {number} top */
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
