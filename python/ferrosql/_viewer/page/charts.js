// One histogram: columns for ranges of numbers, and lines for single values. Grey is the query, colour what is kept.

import { clamp, element } from "./dom.js";
import { whole } from "./format.js";

const LINES_AT_FIRST = 7;

const span = (from, to) => Array.from({ length: Math.abs(to - from) + 1 }, (_, step) => Math.min(from, to) + step);
const tally = ({ kept, count }) => (kept === count ? whole(count) : `${whole(kept)} of ${whole(count)}`);
const adds = (event) => event.shiftKey || event.ctrlKey || event.metaKey;

function barButton(bar, most, picked, attributes, ...children) {
  const label = `${bar.label ?? "NULL"}: ${tally(bar)}`;
  const state = { "data-bar": bar.at, "aria-pressed": String(picked.includes(bar.at)), "aria-label": label };
  const button = element("button", { tabindex: -1, ...state, ...attributes }, ...children);
  // One row among millions is still to be seen.
  const share = (count) => (count ? `max(2px, ${(100 * Math.min(count, most)) / most}%)` : "0px");
  button.style.setProperty("--all", share(bar.count));
  button.style.setProperty("--kept", share(bar.kept));
  return button;
}

function columns(bars, axis, picked, pick) {
  const most = Math.max(...bars.map((bar) => bar.count));
  const plot = element(
    "div",
    { class: "columns" },
    bars.map((bar) => barButton(bar, most, picked, {})),
  );
  const ends = () => axis.map((text) => element("span", {}, text));
  const legend = element("div", { class: "axis" }, ends());
  const describe = (at) =>
    legend.replaceChildren(element("b", {}, bars[at].label), element("span", {}, tally(bars[at])));
  const barAt = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    return clamp(Math.floor(((event.clientX - left) / width) * bars.length), 0, bars.length - 1);
  };
  let dragFrom = null;
  const brush = (dragged) =>
    [...plot.children].forEach((bar, at) => bar.classList.toggle("brushed", dragged.includes(at)));
  plot.onpointerdown = (event) => {
    if (event.button) return;
    dragFrom = barAt(event);
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointermove = (event) => {
    describe(barAt(event));
    if (dragFrom !== null) brush(span(dragFrom, barAt(event)));
  };
  plot.onpointerup = (event) => dragFrom !== null && pick(span(dragFrom, barAt(event)), adds(event));
  plot.onlostpointercapture = () => ((dragFrom = null), brush([]));
  // A key's click has no pointer.
  plot.onclick = (event) => event.detail === 0 && pick([+event.target.dataset.bar], adds(event));
  plot.addEventListener("focusin", (event) => describe(+event.target.dataset.bar));
  for (const leaving of ["pointerleave", "focusout"])
    plot.addEventListener(leaving, () => legend.replaceChildren(...ends()));
  return [plot, legend];
}

function lines(bars, most, picked, pick, view) {
  const line = (bar) =>
    barButton(
      bar,
      most,
      picked,
      { title: bar.label, onclick: (event) => pick([bar.at], adds(event)) },
      element(bar.label ? "span" : "i", {}, bar.label === "" ? "empty" : (bar.label ?? "NULL")),
      element("small", {}, tally(bar)),
    );
  const isShown = (bar, place) =>
    view.isOpen || place < LINES_AT_FIRST || bar.label === null || picked.includes(bar.at);
  const [list, more] = [element("div", { class: "lines" }), element("button", { class: "more" })];
  const draw = () => {
    list.replaceChildren(...bars.filter(isShown).map(line));
    more.textContent = view.isOpen ? "Fewer" : `${bars.length - list.children.length} more`;
    more.hidden = !view.isOpen && list.children.length === bars.length;
    if (list.firstChild) list.firstChild.tabIndex = 0;
  };
  more.onclick = () => ((view.isOpen = !view.isOpen), draw());
  draw();
  return [list, more];
}

/** Calls `pick(bars, adds)`. `view` keeps what should outlast this drawing. */
export function chart({ bars: given, spans, axis }, picked, pick, view) {
  const bars = given.map((bar, at) => ({ ...bar, at }));
  const singles = bars.slice(spans).filter((bar) => bar.count);
  const most = spans ? bars.reduce((sum, bar) => sum + bar.count, 0) : Math.max(...bars.map((bar) => bar.count));
  const node = element(
    "div",
    { class: "chart" },
    spans > 0 && columns(bars.slice(0, spans), axis, picked, pick),
    lines(singles, most, picked, pick, view),
  );
  if (spans) node.querySelector("[data-bar]").tabIndex = 0;
  node.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    const buttons = [...node.querySelectorAll("[data-bar]")];
    if (!step) return;
    event.preventDefault();
    buttons[buttons.indexOf(event.target) + step]?.focus();
  };
  return node;
}
