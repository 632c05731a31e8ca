// Brings to life a flame graph that is a file of its own.
/* global html, svg, byId, readSymbols, Address, SearchBox, Tooltip, FlameGraph, FLAME_ROW */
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
  const input = html("input", {
    id: "search",
    type: "search",
    placeholder: "Search  ( / )",
    "aria-label": "Search",
  });
  const controls = html("div", { id: "controls" }, found, reset, input);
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
    onZoom(symbol) {
      reset.hidden = symbol === 0;
      address.update();
    },
  });
  const search = new SearchBox(input, found, symbols, {
    mark(matches) {
      graph.search(matches);
      address.update();
    },
    summarize: () => graph.summarizeMatches(),
    step: (direction) => graph.visitMatch(direction),
    leave: () => frames.focus({ preventScroll: true }),
  });
  const address = new Address(
    ["zoom"],
    () => ({ search: input.value, zoom: graph.zoomed?.key ?? "" }),
    (state) => {
      graph.zoomToKey(state.get("zoom"));
      search.restore(state.get("search") ?? "");
    },
  );
  const draw = () => graph.draw(page.getBoundingClientRect().width - 2 * margin);
  graph.load(data);
  draw();
  address.read();
  // The top of a tall picture is nearly empty, so it opens at the root, and the controls follow.
  const follow = () => (controls.style.paddingTop = `${12 + scrollY}px`);
  scrollTo(0, page.getBoundingClientRect().height);
  follow();

  addEventListener("scroll", follow);
  addEventListener("resize", draw);
  reset.addEventListener("click", () => graph.zoom(graph.frames[0]));
  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || search.onKey(event)) return;
    if (event.key === "f" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      search.focus();
    } else if (event.target !== reset || event.key !== "Enter") {
      graph.onKey(event);
    }
  });
}
