// Puts the HTML report together: its header, its tabs, and the search and choice that they share.
/* global html, svg, byId, formatTime, formatCount, readSymbols, matchSymbols, Tooltip, FlameGraph,
   FLAME_ROW, Timeline, FunctionFigures, FunctionTable, FunctionDetails, swatch, describedList */

/**
 * @typedef {object} ReportData
 * @property {SymbolRow[]} symbols
 * @property {FlameData[]} flames One for each weight that the recording has.
 * @property {FunctionRow[]} functions
 * @property {EdgeRow[]} edges
 * @property {TimelineData} timeline
 * @property {string[][]} facts
 * @property {string[]} caveats What the recording lacks.
 * @property {string[]} thinned What this page lacks of the recording.
 * @property {string} calls Of all functions, with its mark if it is an estimate; empty if none.
 * @property {number} duration
 * @property {number} functionCount
 * @property {number} threadCount
 * @property {number} lostEvents
 */

const TABS = ["flame", "timeline", "functions", "recording"];

class ReportPage {
  /** @param {ReportData} data */
  constructor(data) {
    this.data = data;
    this.symbols = readSymbols(data.symbols);
    this.tooltip = new Tooltip(document.body);
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    const functions = data.functions.map((row) => new FunctionFigures(row));
    const totals = {
      time: this.total("time"),
      samples: this.total("samples"),
      hasCalls: data.flames.some(({ unit }) => unit === "time"),
    };
    const choose = (/** @type {number} */ symbol) => this.choose(symbol);

    const group = svg("g", { class: "flame" });
    byId("flame-picture").append(group);
    this.flame = new FlameGraph(group, this.symbols, {
      upward: false,
      tooltip: this.tooltip,
      resize(rows) {
        byId("flame-picture").setAttribute("height", `${rows * FLAME_ROW}`);
        return rows;
      },
      onZoom: choose,
    });
    this.timeline = new Timeline(data.timeline, this.symbols, this.tooltip, choose);
    this.table = new FunctionTable(functions, this.symbols, totals, choose);
    this.details = new FunctionDetails(functions, data.edges, this.symbols, totals, {
      choose,
      reveal: (...call) => {
        this.open("timeline");
        this.timeline.reveal(...call);
      },
    });

    this.fillHeader();
    this.fillRecording();
    this.fillFlameToolbar();
    this.listen();
    const key = totals.hasCalls ? "self" : "selfSamples";
    this.choose(functions.reduce((a, b) => (b[key] > a[key] ? b : a), functions[0])?.symbol ?? 0);
    this.open(functions.length === 0 ? "recording" : location.hash.slice(1));
  }

  /** @param {Unit} unit */
  total(unit) {
    return this.data.flames.find((flame) => flame.unit === unit)?.frames[0]?.[3] ?? 0;
  }

  fillHeader() {
    const { calls, caveats, thinned, duration, functionCount, threadCount, lostEvents } = this.data;
    /** @type {(noun: string, count: number) => string[]} */
    const counted = (noun, count) =>
      count > 0 ? [noun + (count === 1 ? "" : "s"), formatCount(count)] : [];
    const figures = [
      duration > 0 ? ["recorded", formatTime(duration)] : [],
      calls ? [calls === "1" ? "call" : "calls", calls] : [],
      counted("sample", this.total("samples")),
      counted("function", functionCount),
      counted("thread", threadCount),
      counted("lost event", lostEvents),
    ];
    byId("heading").textContent = document.title;
    byId("figures").append(...describedList(figures.filter((pair) => pair.length > 0)));
    const notes = [...caveats, ...thinned];
    byId("alert").hidden = notes.length === 0;
    byId("alert").append(
      html("b", {}, notes.length > 1 ? `${notes.length} notes. ` : ""),
      notes.join("  ·  "),
    );
  }

  fillRecording() {
    /** @param {string} id @param {string[]} notes @param {string} otherwise */
    const fill = (id, notes, otherwise) =>
      byId(id).append(
        ...(notes.length > 0 ? notes : [otherwise]).map((note) => html("li", {}, note)),
      );
    fill("caveats", this.data.caveats, "Nothing was lost or estimated.");
    fill("thinned", this.data.thinned, "Nothing.");
    byId("facts").append(...describedList(this.data.facts));
  }

  fillFlameToolbar() {
    const buttons = this.data.flames.map((flame) => {
      const button = html("button", {}, flame.unit[0].toUpperCase() + flame.unit.slice(1));
      button.addEventListener("click", () => {
        for (const other of buttons) other.setAttribute("aria-pressed", `${other === button}`);
        this.flame.load(flame);
        this.find();
      });
      return button;
    });
    byId("weights").append(...buttons);
    buttons[0]?.click();
    const keys = { user2: "user", kernel2: "kernel", offcpu2: "off-CPU", gap: "gap or cut off" };
    for (const [style, meaning] of Object.entries(keys)) {
      if (!this.symbols.some((symbol) => symbol.style.startsWith(style.slice(0, 3)))) continue;
      byId("legend").append(html("span", {}, swatch(style), meaning));
    }
    if (this.flame.frames.some(({ estimated }) => estimated)) {
      byId("legend").append(html("span", {}, swatch("estimated"), "~ estimated"));
    }
    if (this.flame.frames.some(({ lost }) => lost)) {
      byId("legend").append(html("span", {}, swatch("lost"), "events lost"));
    }
  }

  listen() {
    const dark = matchMedia("(prefers-color-scheme: dark)");
    dark.addEventListener("change", () => this.draw());
    byId("theme").addEventListener("click", () => {
      const { style } = document.documentElement;
      const isDark = style.colorScheme ? style.colorScheme === "dark" : dark.matches;
      style.colorScheme = isDark ? "light" : "dark";
      this.draw();
    });
    addEventListener("resize", () => this.draw());
    this.search.addEventListener("input", () => this.find());
    byId("alert").addEventListener("click", () => this.open("recording"));
    byId("flame-reset").addEventListener("click", () => this.flame.zoom(this.flame.frames[0]));
    TABS.forEach((tab, index) => {
      byId(`tab-${tab}`).addEventListener("click", () => this.open(tab));
      byId(`tab-${tab}`).addEventListener("keydown", ({ key }) => {
        const next = TABS[index + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? NaN)];
        if (!next) return;
        this.open(next);
        byId(`tab-${next}`).focus();
      });
    });
    addEventListener("keydown", (event) => this.onKey(event));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const tab = TABS[Number(event.key) - 1];
    if (event.target === this.search) {
      if (event.key === "Enter") this.focusView();
    } else if (event.key === "/") {
      event.preventDefault();
      this.search.select();
    } else if (tab) {
      this.open(tab);
      this.focusView();
    }
  }

  focusView() {
    const view = document.querySelector('section:not([hidden]) [tabindex="0"]');
    /** @type {HTMLElement | null} */ (view)?.focus();
  }

  /** @param {string} name */
  open(name) {
    const opened = TABS.includes(name) ? name : TABS[0];
    for (const tab of TABS) {
      byId(tab).hidden = tab !== opened;
      byId(`tab-${tab}`).setAttribute("aria-selected", `${tab === opened}`);
      byId(`tab-${tab}`).tabIndex = tab === opened ? 0 : -1;
    }
    this.draw();
  }

  /** @param {number} symbol */
  choose(symbol) {
    this.details.show(symbol);
    this.table.mark(symbol);
  }

  find() {
    const matches = matchSymbols(this.symbols, this.search.value);
    byId("found").textContent = this.flame.search(matches);
    this.timeline.matches = this.table.matches = matches;
    this.timeline.draw();
    this.table.draw();
  }

  draw() {
    this.flame.draw(byId("flame-picture").getBoundingClientRect().width);
    this.timeline.draw();
  }
}

new ReportPage(JSON.parse(byId("data").textContent ?? ""));
