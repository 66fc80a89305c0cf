// The rows on the screen, and the one among them that is selected.

import { attempt } from "./api.js";
import { byId, clamp } from "./dom.js";
import { toggle } from "./playing.js";
import { Scroller } from "./scroller.js";

export class Results {
  #viewport = byId("results");
  #scroller = new Scroller(this.#viewport);
  #count = 0;
  #selected = null;
  #listener;

  /** The listener has `moved(row)` and `opened(row)`. */
  constructor(listener) {
    this.#listener = listener;
    this.#viewport.addEventListener("keydown", (event) => this.#pressed(event));
  }

  /** `layout` is a grid or a table. With `keepsPlace` it is one of the same rows as before. */
  show(layout, pages, keepsPlace) {
    if (!keepsPlace) {
      this.#selected = null;
      this.#viewport.removeAttribute("aria-activedescendant");
      this.#scroller.rewind();
    }
    const create = (row, signal, rested) => {
      const node = layout.frame(row);
      node.id = `row-${row}`;
      node.ariaSelected = row === this.#selected;
      node.addEventListener("click", () => this.#open(row));
      const fill = async () => {
        await rested;
        layout.fill(node, row, await pages.row(row, signal), signal);
      };
      attempt(signal, fill, (reason) => layout.fail(node, reason));
      return node;
    };
    this.#count = layout.count;
    this.#viewport.role = layout.role;
    this.#scroller.show({ ...layout, create }, this.#scroller.firstInView);
    byId("empty").hidden = layout.count > 0;
  }

  measure() {
    this.#scroller.measure();
  }

  focus() {
    this.#viewport.focus({ preventScroll: true });
  }

  step(rows) {
    this.#select(this.#selected === null ? this.#scroller.firstInView : this.#selected + rows);
  }

  #select(row) {
    if (!this.#count) return;
    this.#scroller.item(this.#selected)?.setAttribute("aria-selected", false);
    this.#selected = clamp(row, 0, this.#count - 1);
    this.#scroller.reveal(this.#selected);
    this.#scroller.item(this.#selected)?.setAttribute("aria-selected", true);
    this.#viewport.setAttribute("aria-activedescendant", `row-${this.#selected}`);
    this.#listener.moved(this.#selected);
  }

  #open(row) {
    this.#select(row);
    this.#listener.opened(this.#selected);
    // The details may have taken some of the width.
    this.#scroller.measure();
    this.#scroller.reveal(this.#selected);
  }

  #pressed(event) {
    if (!this.#count || event.ctrlKey || event.metaKey || event.altKey) return;
    const { columns, itemsInView } = this.#scroller;
    const media = this.#scroller.item(this.#selected)?.querySelector("audio, video");
    const isGrid = this.#viewport.role === "listbox";
    const action = {
      ArrowLeft: isGrid && (() => this.step(-1)),
      ArrowRight: isGrid && (() => this.step(1)),
      ArrowUp: () => this.step(this.#selected < columns ? 0 : -columns),
      ArrowDown: () => this.step(columns),
      PageUp: () => this.step(-itemsInView),
      PageDown: () => this.step(itemsInView),
      Home: () => this.#select(0),
      End: () => this.#select(Infinity),
      Enter: () => this.#open(this.#selected ?? this.#scroller.firstInView),
      " ": media && (() => toggle(media)),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
