// Rows as tiles: one media column, over a caption.

import { element } from "./dom.js";
import { rounded } from "./format.js";
import { broken, showBlob } from "./media.js";

const GAP = 10;
const MARGIN = 14;
const LINE = 17;
const SHAPES = { image: 1, video: 9 / 16, audio: 0.36 };

/** The columns of the caption: what the row is, what the query has computed or sorted by, and the row's name. */
function captionColumns(result, dataset) {
  const plain = result.columns
    .map((column, at) => ({ ...column, at }))
    .filter(({ kind, isUnread }) => !kind && !isUnread);
  const named = (name) => plain.find((column) => column.name === name);
  const name = named("basename") ?? named("sample_id");
  const rest = plain.filter((column) => column.name !== "basename" && column.name !== "sample_id");
  const title = named("label_name") ?? rest.find(({ type }) => type === "text") ?? named("label");
  const order = result.sql
    .toLowerCase()
    .split(/\border\s+by\b/)[1]
    ?.match(/[\p{L}\p{N}_]+/u)?.[0];
  const others = rest.filter((column) => column !== title);
  const figure =
    others.find((column) => column.name.toLowerCase() === order) ??
    others.find((column) => !dataset.columns.some((stored) => stored.name === column.name));
  return title ? { title, figure, name } : { title: name ?? figure, figure: name && figure };
}

export function grid(result, dataset, column, leastWidth) {
  const { title, figure, name } = captionColumns(result, dataset);
  const lines = Boolean(title) + Boolean(name);
  const { kind } = result.columns[column];
  let pixels;

  const caption = (cells) => {
    const text = (column) => cells[column.at] ?? "NULL";
    const part = (kind, column, shown = text(column)) =>
      element("span", { class: kind, title: `${column.name}: ${text(column)}` }, shown);
    return [
      title && part("title", title),
      figure && part("figure", figure, figure.isNumber ? rounded(text(figure), 4) : text(figure)),
      name && part("name", name, text(name).split("/").at(-1)),
    ];
  };

  return {
    count: result.count,
    role: "listbox",
    measure(room) {
      const least = leastWidth() * (kind === "image" ? 1 : 1.3);
      const columns = Math.max(1, Math.floor((room - 2 * MARGIN + GAP) / (least + GAP)));
      const width = Math.max(1, Math.floor((room - 2 * MARGIN + GAP) / columns) - GAP);
      const height = Math.round(width * SHAPES[kind]) + (lines && lines * LINE + 12);
      // A picture that fills a square loses the ends of its longer side.
      pixels = width * 1.4;
      return { columns, width, height, gap: GAP, margin: MARGIN, top: MARGIN };
    },
    frame: (index) =>
      element(
        "div",
        { class: "tile", role: "option", "aria-posinset": index + 1, "aria-setsize": result.count },
        element("div", { class: "box" }),
        lines > 0 && element("div", { class: `caption lines-${lines}` }),
      ),
    fill(tile, row, cells, signal) {
      tile.querySelector(".caption")?.append(...caption(cells).filter(Boolean));
      showBlob(tile.firstChild, result, { row, column }, cells[column], pixels, signal);
    },
    fail: (tile, reason) => tile.firstChild.replaceChildren(broken(reason, reason)),
  };
}
