// Runs queries, and hands their results to the parts of the page. The address holds the query, so Back undoes a step.

import * as api from "./api.js";
import { showCode } from "./code.js";
import { Details } from "./details.js";
import { byId } from "./dom.js";
import { Editor } from "./editor.js";
import { Facets } from "./facets.js";
import { describeDataset, setUpFrame, showHelp, switchTheme } from "./frame.js";
import { grid } from "./grid.js";
import { bindKeys } from "./keys.js";
import { Pages } from "./pages.js";
import { Results } from "./results.js";
import { table } from "./table.js";
import { Toolbar } from "./toolbar.js";

const SAMPLE_ROWS = 64;

let dataset;
/** The query that is shown, with its result, its pages and its first rows. */
let shown;
/** Its filters, with the clicks that have not been answered yet. */
let picks = {};

setUpFrame();
const running = new api.Latest();
const editor = new Editor();
const details = new Details();
const facets = new Facets(pick);
const results = new Results({
  moved: (row) => details.isOpen && details.show(shown.result, row),
  opened: (row) => details.isOpen || details.show(shown.result, row),
});
const toolbar = new Toolbar({
  rearranged: () => arrange(true),
  resized: () => results.measure(),
  unfiltered: (facet) => filter(facet, []),
  merged: () => run({ sql: (editor.text = shown.result.sql), picks: {} }),
});

function filter(facet, bars) {
  const { [facet]: _, ...others } = picks;
  picks = bars.length ? { ...others, [facet]: bars } : others;
  run({ sql: shown.query.sql, picks });
}

/** Picking what is picked already takes it back. */
function pick(facet, bars, adds) {
  const picked = picks[facet] ?? [];
  const others = picked.filter((bar) => !bars.includes(bar));
  const arePicked = bars.every((bar) => picked.includes(bar));
  if (adds) filter(facet, arePicked ? others : [...others, ...bars]);
  else filter(facet, arePicked && !others.length ? [] : bars);
}

function arrange(keepsPlace) {
  const { result, pages, sample } = shown;
  const column = toolbar.gridColumn;
  const layout = column === null ? table(result, sample) : grid(result, dataset, column, () => toolbar.tileWidth);
  results.show(layout, pages, keepsPlace);
}

async function run(query, isFromAddress = false) {
  const signal = running.start();
  const show = async () => {
    const result = await api.run(query, signal);
    const pages = new Pages(result);
    const rows = Array.from({ length: Math.min(result.count, SAMPLE_ROWS) }, (_, row) => pages.row(row, signal));
    shown = { query, result, pages, sample: await Promise.all(rows) };
    editor.showProblem(null);
    editor.noteShown(query.sql);
    details.close();
    toolbar.show(result);
    arrange(false);
    facets.show(result, query);
    const address = `#${encodeURIComponent(JSON.stringify(query))}`;
    if (!isFromAddress && address !== location.hash) history.pushState(null, "", address);
  };
  editor.setRunning(true);
  await api.attempt(signal, show, (reason) => editor.showProblem(reason));
  if (!signal.aborted) stop();
}

function stop() {
  running.stop();
  picks = shown?.query.picks ?? {};
  editor.setRunning(false);
}

function runAddress() {
  let query = { sql: dataset.sql, picks: {} };
  try {
    query = { ...query, ...JSON.parse(decodeURIComponent(location.hash.slice(1))) };
  } catch {
    // It holds no query.
  }
  editor.text = query.sql;
  run(query, true);
}

function escape() {
  if (byId("run").hidden) return stop();
  details.close();
  results.focus();
}

const openCode = () => shown?.result.count && showCode(shown.result);

byId("query").onsubmit = (event) => {
  event.preventDefault();
  run({ sql: editor.text.trim() ? editor.text : (editor.text = dataset.sql), picks: {} });
};
byId("stop").onclick = stop;
byId("show-code").onclick = openCode;
byId("close-details").onclick = () => (details.close(), results.focus());
byId("previous-row").onclick = () => results.step(-1);
byId("next-row").onclick = () => results.step(1);
bindKeys({
  Escape: escape,
  "/": () => editor.focus(),
  "?": showHelp,
  "+": () => toolbar.zoom(1),
  "=": () => toolbar.zoom(1),
  "-": () => toolbar.zoom(-1),
  c: openCode,
  f: () => toolbar.switchFit(),
  g: () => toolbar.switchLayout(),
  t: switchTheme,
});

dataset = await api.json("api/dataset");
describeDataset(dataset);
addEventListener("popstate", runAddress);
runAddress();
results.focus();
