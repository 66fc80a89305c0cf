// The line above the rows: their number, the filters, and how they are laid out.

import { byId, element, icon } from "./dom.js";
import { counted, elapsed, whole } from "./format.js";

const isMedia = ({ kind }) => kind && kind !== "bytes";

export class Toolbar {
  #layout = "grid";
  #columns = byId("media-column");
  #size = byId("tile-size");
  #listener;

  /** The listener has `rearranged()`, `resized()`, `unfiltered(facet)` and `merged()`. */
  constructor(listener) {
    this.#listener = listener;
    this.#size.value = localStorage.getItem("tile-size") ?? 150;
    this.#size.oninput = () => this.zoom(0);
    this.#columns.onchange = listener.rearranged;
    byId("switch-fit").onclick = () => this.switchFit();
    for (const button of byId("layouts").children) button.onclick = () => this.switchLayout(button.value);
    this.switchFit(localStorage.getItem("fit") === "true");
  }

  get tileWidth() {
    return this.#size.valueAsNumber;
  }

  /** The column that the grid shows, or null for a table. */
  get gridColumn() {
    return this.#layout === "grid" && this.#columns.length ? +this.#columns.value : null;
  }

  zoom(steps) {
    this.#size.stepUp(3 * steps);
    localStorage.setItem("tile-size", this.#size.value);
    this.#listener.resized();
  }

  switchFit(isWhole) {
    const fits = document.body.classList.toggle("whole-pictures", isWhole);
    byId("switch-fit").ariaPressed = fits;
    localStorage.setItem("fit", fits);
  }

  switchLayout(layout = this.#layout === "grid" ? "table" : "grid") {
    if (!this.#columns.length) return;
    this.#layout = layout;
    this.#showControls();
    this.#listener.rearranged();
  }

  show(result) {
    const { count, unfiltered, filters, isCut } = result;
    const rest = filters.length ? ` of ${counted(unfiltered, "row")}` : count === 1 ? " row" : " rows";
    byId("status").replaceChildren(
      isCut ? "The first " : "",
      element("b", {}, whole(count)),
      rest,
      element("small", {}, elapsed(result.seconds)),
    );
    const chip = ({ facet, label }) => {
      const { name } = result.facets[facet];
      const attributes = {
        class: "chip",
        title: `Remove the filter ${name}: ${label}`,
        onclick: () => this.#listener.unfiltered(facet),
      };
      return element("button", attributes, element("small", {}, name), element("span", {}, label), icon("close"));
    };
    const merge = element(
      "button",
      { class: "more", title: "Move the filters into the query", onclick: this.#listener.merged },
      "To SQL",
    );
    byId("filters").replaceChildren(...filters.map(chip), ...(filters.length ? [merge] : []));

    const chosen = this.#columns.selectedOptions[0]?.text;
    const option = (column, at) =>
      isMedia(column) ? [new Option(column.name, at, false, column.name === chosen)] : [];
    this.#columns.replaceChildren(...result.columns.flatMap(option));
    byId("show-code").disabled = count === 0;
    this.#showControls();
  }

  #showControls() {
    const isGrid = this.gridColumn !== null;
    this.#columns.hidden = !isGrid || this.#columns.length < 2;
    this.#size.hidden = byId("switch-fit").hidden = !isGrid;
    byId("layouts").hidden = !this.#columns.length;
    for (const button of byId("layouts").children) button.ariaPressed = (button.value === "grid") === isGrid;
  }
}
