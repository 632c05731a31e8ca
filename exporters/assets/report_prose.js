// The parts of the HTML report that are only text: the header with its banner, the explanation,
// and the facts of the recording.
/* global html, byId, formatTime, formatCount, describedList */
/* exported fillHeader, fillRecording, fillExplanation */

/** @typedef {{paragraphs: string[], example: string[], start: number, duration: number}}
 *   Explanation `example` is a list of lines. */

const LONGEST_BANNER_NOTE = 140;
const LONGEST_BANNER = 240;

/** The banner has what happened, and the Recording view also what to do about it. Every warning
 * is there, and as many other notes as there is room for. @param {ReportData} data */
function fillBanner({ caveats, thinned, warningCount }) {
  const notes = [...caveats, ...thinned].map((note) => {
    const clause = note.split("; ")[0];
    const fits = clause.length <= LONGEST_BANNER_NOTE;
    return fits ? clause : `${clause.slice(0, LONGEST_BANNER_NOTE - 1)}…`;
  });
  const shown = notes.slice(0, warningCount);
  for (const note of notes.slice(warningCount)) {
    if (shown.join("").length + note.length > LONGEST_BANNER) break;
    shown.push(note);
  }
  if (shown.length < notes.length) shown.push(`and ${notes.length - shown.length} more`);
  byId("alert").hidden = notes.length === 0;
  byId("alert").append(
    html("b", {}, notes.length > 1 ? `${notes.length} notes. ` : ""),
    shown.join("  ·  "),
  );
}

/** @param {ReportData} data @param {number} samples */
function fillHeader(data, samples) {
  const { calls, duration, functionCount, threadCount, lostEvents } = data;
  /** @type {(noun: string, count: number) => string[]} */
  const counted = (noun, count) =>
    count > 0 ? [noun + (count === 1 ? "" : "s"), formatCount(count)] : [];
  const figures = [
    duration > 0 ? ["recorded", formatTime(duration)] : [],
    calls ? [calls === "1" ? "call" : "calls", calls] : [],
    counted("sample", samples),
    counted("function", functionCount),
    counted("thread", threadCount),
    counted("lost event", lostEvents),
  ];
  byId("heading").textContent = document.title;
  byId("figures").append(...describedList(figures.filter((pair) => pair.length > 0)));
  fillBanner(data);
}

/** @param {ReportData} data */
function fillRecording({ caveats, thinned, facts }) {
  /** @param {string} id @param {string[]} notes @param {string} otherwise */
  const fill = (id, notes, otherwise) =>
    byId(id).append(
      ...(notes.length > 0 ? notes : [otherwise]).map((note) => html("li", {}, note)),
    );
  fill("caveats", caveats, "Nothing was lost or estimated.");
  fill("thinned", thinned, "Nothing.");
  byId("facts").append(...describedList(facts));
}

/** @param {Explanation} explanation @param {(start: number, duration: number) => void} reveal */
function fillExplanation({ paragraphs, example, start, duration }, reveal) {
  byId("headline").textContent = paragraphs[0] ?? "";
  byId("findings").append(...paragraphs.slice(1).map((text) => html("p", {}, text)));
  byId("example").textContent = example.join("\n");
  byId("example").hidden = example.length === 0;
  byId("show-example").hidden = duration <= 0;
  byId("example-title").hidden = example.length === 0 && duration <= 0;
  byId("show-example").addEventListener("click", () => reveal(start, duration));
}
