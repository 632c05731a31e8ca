// Brings to life a flame graph that is a file of its own.
/* global html, svg, byId, readSymbols, matchSymbols, Tooltip, FlameGraph, FLAME_ROW */
/* exported startFlamePage */

/** @param {SymbolRow[]} symbolRows @param {FlameData} data */
function startFlamePage(symbolRows, data) {
  const page = document.documentElement;
  const frames = /** @type {SVGGElement} */ (document.querySelector("#frames"));
  const caveats = byId("caveats");
  const { e: margin, f: header } = frames.transform.baseVal[0].matrix;
  const footer = caveats.children.length * FLAME_ROW + margin;
  const symbols = readSymbols(symbolRows);

  const found = html("span", { id: "found", role: "status" });
  const reset = html("button", { id: "reset", hidden: "" }, "Reset zoom");
  const search = html("input", {
    id: "search",
    type: "search",
    placeholder: "Search  ( / )",
    "aria-label": "Search",
  });
  const controls = html("div", { id: "controls" }, found, reset, search);
  const overlay = svg("foreignObject", { id: "overlay", width: "100%", height: "100%" }, controls);
  page.append(overlay);
  page.removeAttribute("viewBox");
  page.setAttribute("width", "100%");

  // The picture never shrinks, so that the root stays where it was.
  let rows = 0;
  const graph = new FlameGraph(frames, symbols, {
    upward: true,
    tooltip: new Tooltip(overlay),
    resize(needed) {
      rows = Math.max(rows, needed);
      const bottom = header + rows * FLAME_ROW;
      page.setAttribute("height", `${Math.max(bottom + footer, innerHeight)}`);
      caveats.setAttribute("transform", `translate(${margin} ${bottom})`);
      return rows;
    },
    onZoom: (symbol) => (reset.hidden = symbol === 0),
  });
  const draw = () => graph.draw(page.getBoundingClientRect().width - 2 * margin);
  graph.load(data);
  draw();
  // The top of a tall picture is nearly empty, so it opens at the root, and the controls follow.
  const follow = () => (controls.style.paddingTop = `${12 + scrollY}px`);
  scrollTo(0, page.getBoundingClientRect().height);
  follow();

  addEventListener("scroll", follow);
  addEventListener("resize", draw);
  reset.addEventListener("click", () => graph.zoom(graph.frames[0]));
  search.addEventListener("input", () => {
    found.textContent = graph.search(matchSymbols(symbols, search.value));
  });
  addEventListener("keydown", (event) => {
    if (event.target === search || event.defaultPrevented) return;
    if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      search.focus();
    } else if (event.target !== reset) {
      graph.onKey(event);
    }
  });
}
