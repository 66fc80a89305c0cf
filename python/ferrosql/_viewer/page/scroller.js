// Any number of equal items in rows. Only those near the window exist.

import { element } from "./dom.js";
import { Track } from "./track.js";

const OVERSCAN = 300;
const REST_MS = 120;

export class Scroller {
  #viewport;
  #sheet = element("div", { class: "sheet", role: "presentation" });
  #track;
  #items = new Map();
  #layout;
  #geometry;
  #restTimer;
  /** While the user leaps about, items wait with their loading. */
  #rest = null;

  constructor(viewport) {
    this.#viewport = viewport;
    this.#track = new Track(viewport, this.#sheet);
    viewport.addEventListener("scroll", () => this.#scrolled(), { passive: true });
    new ResizeObserver(() => this.measure()).observe(viewport);
  }

  get columns() {
    return this.#geometry.columns;
  }

  get itemsInView() {
    return Math.max(1, Math.floor(this.#viewport.clientHeight / this.#pitch) - 1) * this.columns;
  }

  get firstInView() {
    return this.#geometry ? Math.round(this.#track.offset / this.#pitch) * this.columns : 0;
  }

  get #pitch() {
    return this.#geometry.height + this.#geometry.gap;
  }

  item(index) {
    return this.#items.get(index)?.node;
  }

  /** A layout has `count`, `header`, `measure(width)`, and `create(index, signal, rested)` to make an item. */
  show(layout, first = 0) {
    for (const index of this.#items.keys()) this.#remove(index);
    this.#layout = layout;
    this.#viewport.replaceChildren(...(layout.header ? [layout.header] : []), this.#sheet);
    this.measure(first);
  }

  measure(first = this.firstInView) {
    if (!this.#layout) return;
    const before = this.#geometry;
    const within = before && first === this.firstInView ? this.#track.offset - this.#rowOf(first) * this.#pitch : 0;
    const { columns, width, gap, margin, top } = (this.#geometry = this.#layout.measure(this.#viewport.clientWidth));
    this.#sheet.style.width = `${columns * (width + gap) - gap + 2 * margin}px`;
    this.#track.setHeight(top + Math.ceil(this.#layout.count / columns) * this.#pitch - gap + margin);
    this.#track.moveTo(first ? this.#rowOf(first) * this.#pitch + within : Math.max(within, 0));
    this.#draw();
  }

  rewind() {
    this.#track.moveTo(0);
    this.#viewport.scrollLeft = 0;
  }

  reveal(index) {
    const { top, height, margin } = this.#geometry;
    const highest = this.#rowOf(index) * this.#pitch;
    const lowest = highest + top + height + margin - this.#viewport.clientHeight;
    this.#track.moveTo(Math.min(highest, Math.max(lowest, this.#track.offset)));
    this.#draw();
  }

  #rowOf(index) {
    return Math.floor(index / this.columns);
  }

  #scrolled() {
    if (!this.#layout) return;
    if (this.#track.follow()) this.#rest ??= Promise.withResolvers();
    clearTimeout(this.#restTimer);
    this.#restTimer = setTimeout(() => {
      this.#track.settle();
      this.#draw();
      this.#rest?.resolve();
      this.#rest = null;
    }, REST_MS);
    this.#draw();
  }

  #remove(index) {
    const { node, controller } = this.#items.get(index);
    controller.abort();
    node.remove();
    this.#items.delete(index);
  }

  #draw() {
    const { columns, width, height, gap, margin, top } = this.#geometry;
    const { offset, shift } = this.#track;
    const first = Math.max(0, Math.floor((offset - top - OVERSCAN) / this.#pitch)) * columns;
    const rows = Math.ceil((offset - top + this.#viewport.clientHeight + OVERSCAN) / this.#pitch);
    const end = Math.min(this.#layout.count, rows * columns);
    for (const index of this.#items.keys()) if (index < first || index >= end) this.#remove(index);
    // Those in the window ask for their content first.
    const start = Math.max(first, Math.floor(offset / this.#pitch) * columns);
    for (let step = 0; step < end - first; step++) {
      const index = first + ((start - first + step) % (end - first));
      if (!this.#items.has(index)) {
        const controller = new AbortController();
        const node = this.#layout.create(index, controller.signal, this.#rest?.promise);
        this.#items.set(index, { node: this.#sheet.appendChild(node), controller });
      }
      Object.assign(this.item(index).style, {
        left: `${margin + (index % columns) * (width + gap)}px`,
        top: `${top + this.#rowOf(index) * this.#pitch - shift}px`,
        width: `${width}px`,
        height: `${height}px`,
      });
    }
  }
}
