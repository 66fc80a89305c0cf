// Rows as a table.

import { clamp, element } from "./dom.js";
import { rounded, whole } from "./format.js";
import { broken, showBlob } from "./media.js";

const HEADER = 46;
const LETTER = 8.2;
const PADDING = 28;
const MEDIA_WIDTHS = { image: 84, video: 112, audio: 220, bytes: 96 };

const shown = ({ type }, value) => (type === "double" ? rounded(value, 8) : value);
const fitting = (letters) => Math.ceil(letters * LETTER + PADDING);

/** `sample` is some of the rows, by which the columns get their widths. */
export function table(result, sample) {
  const { columns, count } = result;
  const hasMedia = columns.some(({ kind }) => kind && kind !== "bytes");
  const widthOf = ({ name, type, kind, isNumber }, at) => {
    const heading = fitting(clamp(name.length, type.length, 32));
    if (kind) return Math.max(heading, MEDIA_WIDTHS[kind]);
    const longest = Math.max(4, ...sample.map((cells) => shown({ type }, cells[at] ?? "").length));
    // Numbers further down are often longer, and must not be cut.
    return Math.max(
      heading,
      fitting(isNumber ? Math.max(longest + 1, count > sample.length ? 10 : 0) : Math.min(longest, 56)),
    );
  };
  const widths = [fitting(whole(count).length), ...columns.map(widthOf)];
  const line = (attributes, cells) => {
    const node = element("div", { role: "row", ...attributes }, cells);
    node.style.gridTemplateColumns = widths.map((width) => `${width}px`).join(" ");
    return node;
  };
  const heading = ({ name, type, isNumber }) =>
    element(
      "div",
      { role: "columnheader", class: isNumber && "number", title: name },
      element("span", {}, name),
      element("small", {}, type),
    );

  const cell = (row, column, value, signal) => {
    const { kind, isNumber, isUnread } = columns[column];
    const node = element("div", { role: "gridcell", class: isNumber && "number", title: !kind && value });
    if (isUnread) node.append(element("i", {}, "in the details"));
    else if (value === null) node.append(element("i", {}, "NULL"));
    else if (!kind) node.append(shown(columns[column], value));
    else
      showBlob(node.appendChild(element("div", { class: `box ${kind}` })), result, { row, column }, value, 90, signal);
    return node;
  };

  return {
    count,
    role: "grid",
    header: line({ class: "heading" }, [element("div", { role: "columnheader" }), ...columns.map(heading)]),
    measure(room) {
      const width = Math.max(
        room,
        widths.reduce((sum, width) => sum + width),
      );
      this.header.style.width = `${width}px`;
      return { columns: 1, width, height: hasMedia ? 56 : 32, gap: 0, margin: 0, top: HEADER };
    },
    frame: (row) =>
      line(
        { class: "line", "aria-rowindex": row + 2 },
        element("div", { role: "rowheader", class: "number" }, whole(row + 1)),
      ),
    fill: (node, row, cells, signal) => node.append(...cells.map((value, column) => cell(row, column, value, signal))),
    fail: (node, reason) => node.append(broken(reason, reason)),
  };
}
