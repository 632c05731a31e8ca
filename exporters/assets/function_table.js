// The table of functions. Only the rows in sight, and a few around them, are in the document, so
// sorting and searching cost the same for ten thousand functions as for fifty.
/* global html, svg, byId, formatShare, countOf, stepAmong, columnsFor, swatch */
/* exported FunctionTable */

// In pixels.
const TABLE_HEADING = 37;
const TABLE_ROW = 28;
const NARROWEST_NAMES = 220;
const FIGURE_COLUMN = 72;
const LATENCY_COLUMN = 104;
const TABLE_CHARACTER = 7.5;

const SPARE_ROWS = 10;

class FunctionTable {
  /**
   * @param {FunctionFigures[]} functions
   * @param {Sym[]} symbols
   * @param {Totals} totals
   * @param {(symbol: number) => void} onChoose
   * @param {() => void} onSort
   */
  constructor(functions, symbols, totals, onChoose, onSort) {
    this.functions = functions;
    this.symbols = symbols;
    this.hasCalls = totals.hasCalls;
    this.columns = columnsFor(totals);
    this.onChoose = onChoose;
    this.scroller = byId("table-scroll");
    this.chosen = 0;
    /** @type {boolean[] | null} */
    this.matches = null;
    /** @type {Figure | "name"} */
    this.firstKey = this.columns[0]?.key ?? "name";
    /** @type {Figure | "name"} */
    this.key = this.firstKey;
    this.isReversed = false;
    this.sorted = functions;
    /** Those of `sorted` that the search leaves. */
    this.listed = functions;
    /** The rows in the document, by their place in `listed`. @type {Map<number, HTMLElement>} */
    this.drawn = new Map();

    // Where the figures leave too little room for names, they scroll sideways past the names.
    this.leastWidth = NARROWEST_NAMES;
    /** @type {{key: Figure | "name", title: string}[]} */
    const sortable = [{ key: "name", title: "Function" }, ...this.columns];
    for (const { key, title } of sortable) {
      const button = html("button", {}, title);
      const heading = html("th", { id: `by-${key}` }, button);
      if (key !== "name") {
        const width = this.widthOf(key, title);
        heading.style.width = `${width}px`;
        this.leastWidth += width;
      }
      button.addEventListener("click", () => {
        this.sort(key, key === this.key && !this.isReversed);
        onSort();
      });
      byId("columns").append(heading);
    }
    if (this.hasCalls) {
      const heading = html("th", { class: "latency" }, html("span", {}, "Latency"));
      heading.style.width = `${LATENCY_COLUMN}px`;
      byId("columns").append(heading);
    }
    byId("columns").style.height = `${TABLE_HEADING}px`;
    byId("table").style.minWidth = `${this.leastWidth}px`;
    this.scroller.addEventListener("scroll", () => this.draw());
  }

  /** @param {Figure} key @param {string} title */
  widthOf(key, title) {
    let characters = title.length + 1;
    for (const { countText, interval } of key === "calls" ? this.functions : []) {
      characters = Math.max(characters, `${countText} ${interval}`.length);
    }
    return Math.max(FIGURE_COLUMN, Math.ceil(characters * TABLE_CHARACTER) + 12);
  }

  /** @returns {PageState} */
  state() {
    const isDefault = this.key === this.firstKey && !this.isReversed;
    return { sort: isDefault ? "" : `${this.isReversed ? "-" : ""}${this.key}` };
  }

  /** @param {URLSearchParams} state */
  restore(state) {
    const text = state.get("sort") ?? "";
    const name = text.replace(/^-/, "");
    const key = name === "name" ? name : this.columns.find((column) => column.key === name)?.key;
    this.sort(key ?? this.firstKey, key !== undefined && name !== text);
  }

  /** Unless it is reversed, names go up and figures go down.
   * @param {Figure | "name"} key @param {boolean} isReversed */
  sort(key, isReversed) {
    this.key = key;
    this.isReversed = isReversed;
    const ascending = (key === "name") !== isReversed;
    for (const other of byId("columns").children) other.removeAttribute("aria-sort");
    byId(`by-${key}`).setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const { compare } = new Intl.Collator("en");
    this.sorted = [...this.functions].sort(
      (a, b) =>
        (ascending ? 1 : -1) *
        (key === "name"
          ? compare(this.symbols[a.symbol].name, this.symbols[b.symbol].name)
          : a[key] - b[key]),
    );
    this.search(this.matches);
  }

  /** @param {boolean[] | null} matches */
  search(matches) {
    this.matches = matches;
    this.listed = this.sorted.filter(({ symbol }) => matches?.[symbol] ?? true);
    this.drawn.clear();
    byId("rows").replaceChildren();
    byId("table").setAttribute("aria-rowcount", `${this.listed.length + 1}`);
    byId("table-extent").style.height = `${TABLE_HEADING + this.listed.length * TABLE_ROW}px`;
    this.scroller.scrollTop = 0;
    this.draw();
  }

  summarizeMatches() {
    return this.listed.length > 0 ? countOf(this.listed.length, "function") : "";
  }

  /** @param {number} direction */
  visitMatch(direction) {
    if (this.listed.length === 0) return "";
    const { next, position } = stepAmong(this.listed.length, this.placeOfChosen(), direction);
    this.focusRow(next);
    return position;
  }

  /** -1 if the search has left it out. */
  placeOfChosen() {
    return this.listed.findIndex(({ symbol }) => symbol === this.chosen);
  }

  rowsInSight() {
    return Math.max(1, Math.floor((this.scroller.clientHeight - TABLE_HEADING) / TABLE_ROW));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    // After a sort the chosen row may be far away, and then keys start from what is in sight.
    const chosen = this.placeOfChosen();
    const from = this.drawn.has(chosen)
      ? chosen
      : Math.ceil(this.scroller.scrollTop / TABLE_ROW) - 1;
    /** @type {Record<string, number>} */
    const places = {
      ArrowDown: from + 1,
      ArrowUp: from - 1,
      PageDown: from + this.rowsInSight(),
      PageUp: from - this.rowsInSight(),
      Home: 0,
      End: Infinity,
    };
    if (!Object.hasOwn(places, event.key)) return;
    event.preventDefault();
    this.focusRow(Math.max(0, Math.min(places[event.key], this.listed.length - 1)));
  }

  /** @param {number} place */
  scrollTo(place) {
    const { scroller } = this;
    const lowest = TABLE_HEADING + (place + 1) * TABLE_ROW - scroller.clientHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, lowest), place * TABLE_ROW);
    this.draw();
  }

  scrollToChosen() {
    this.scrollTo(Math.max(0, this.placeOfChosen()));
  }

  /** @param {number} place */
  focusRow(place) {
    this.scrollTo(place);
    this.drawn.get(place)?.focus({ preventScroll: true });
  }

  /** @param {number} symbol */
  mark(symbol) {
    this.chosen = symbol;
    const current = this.drawn.get(this.placeOfChosen());
    const entry = current ?? byId("rows").firstElementChild;
    for (const row of this.drawn.values()) {
      row.setAttribute("aria-current", `${row === current}`);
      row.tabIndex = row === entry ? 0 : -1;
    }
  }

  /** A row that stays in sight stays in the document, and so keeps the focus. */
  draw() {
    const { clientWidth, scrollTop } = this.scroller;
    if (clientWidth === 0) return;
    byId("table").classList.toggle("narrow", clientWidth < this.leastWidth + LATENCY_COLUMN);
    const top = Math.floor(scrollTop / TABLE_ROW);
    const first = Math.max(0, top - SPARE_ROWS);
    const end = Math.min(this.listed.length, top + this.rowsInSight() + SPARE_ROWS);
    for (const [place, row] of this.drawn) {
      if (place >= first && place < end) continue;
      this.drawn.delete(place);
      row.remove();
    }
    for (let place = end - 1; place >= first; place--) {
      if (this.drawn.has(place)) continue;
      const row = this.drawRow(this.listed[place]);
      row.setAttribute("aria-rowindex", `${place + 2}`);
      byId("rows").insertBefore(row, this.drawn.get(place + 1) ?? null);
      this.drawn.set(place, row);
    }
    byId("table-extent").style.paddingTop = `${first * TABLE_ROW}px`;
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
          { class: "latency" },
          svg(
            "svg",
            { class: "spark", viewBox: "0 0 88 16" },
            svg("line", { x2: 88, y1: 15.5, y2: 15.5 }),
            ...figures.bars(88 / Math.max(figures.buckets.length, 16), 15),
          ),
        ),
      );
    }
    row.style.height = `${TABLE_ROW}px`;
    row.addEventListener("focus", () => this.onChoose(figures.symbol));
    return row;
  }
}
