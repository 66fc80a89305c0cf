// The side bar of histograms. Those in view are counted one at a time, which leaves the connections to the rows.

import { Latest, attempt, json } from "./api.js";
import { chart } from "./charts.js";
import { byId, element } from "./dom.js";
import { broken } from "./media.js";

export class Facets {
  #bar = byId("facets");
  #counting = new Latest();
  #sql;
  #views = [];
  #onPick;

  /** Calls `onPick(facet, bars, adds)` on a click or a drag. */
  constructor(onPick) {
    this.#onPick = onPick;
  }

  show(result, query) {
    const signal = this.#counting.start();
    if (query.sql !== this.#sql) {
      this.#sql = query.sql;
      this.#views = result.facets.map(newView);
      const none = element("p", {}, "No column of this result has a histogram.");
      this.#bar.replaceChildren(...(this.#views.length ? this.#views.map((view) => view.section) : [none]));
    }
    let queue = Promise.resolve();
    const count = (at) => {
      const view = this.#views[at];
      const draw = async () => {
        const histogram = await json(result.url("histogram", { facet: at }), signal);
        this.#draw(at, histogram, query.picks[at] ?? []);
      };
      return attempt(signal, draw, (reason) => view.body.replaceChildren(broken(reason)));
    };
    const seen = (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        observer.unobserve(target);
        const at = this.#views.findIndex((view) => view.section === target);
        const view = this.#views[at];
        const countCostly = () => {
          view.body.replaceChildren(element("p", { class: "waiting" }, "Reading every blob…"));
          view.isWanted = true;
          count(at);
        };
        if (!result.facets[at].readsBlobs) queue = queue.then(() => count(at));
        else if (view.isWanted || query.picks[at]) count(at);
        else view.body.replaceChildren(element("button", { onclick: countCostly }, "Count (reads every blob)"));
      }
    };
    const observer = new IntersectionObserver(seen, { root: this.#bar, rootMargin: "200px" });
    for (const view of this.#views) observer.observe(view.section);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  #draw(at, histogram, picked) {
    const view = this.#views[at];
    const pick = (bars, adds) => this.#onPick(at, bars, adds);
    const focused = view.body.contains(document.activeElement) && document.activeElement.dataset.bar;
    view.body.replaceChildren(chart(histogram, picked, pick, view));
    if (histogram.note) view.note.textContent = histogram.note;
    if (focused) view.body.querySelector(`[data-bar="${focused}"]`)?.focus({ preventScroll: true });
  }
}

function newView({ name, type }) {
  const [note, body] = [element("small", {}, type), element("div", { class: "body" })];
  const heading = element("header", {}, element("h2", { title: `${name}: ${type}` }, name), note);
  return { section: element("section", { "aria-label": name }, heading, body), note, body };
}
