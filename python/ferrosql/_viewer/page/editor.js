// The SQL box: a transparent text area over a coloured copy of its text, which also gives it its height.

import { byId } from "./dom.js";
import { SQL, highlighted } from "./highlight.js";

export class Editor {
  #input = byId("editor").querySelector("textarea");
  #shown;

  constructor() {
    this.#input.addEventListener("input", () => this.#paint());
    this.#input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.shiftKey)) return;
      event.preventDefault();
      this.#input.form.requestSubmit();
    });
  }

  get text() {
    return this.#input.value;
  }

  set text(text) {
    this.#input.value = text;
    this.#paint();
  }

  /** The box says so while its text is not that of the rows. */
  noteShown(text) {
    this.#shown = text;
    this.#paint();
  }

  focus() {
    this.#input.focus();
  }

  showProblem(message) {
    byId("problem").textContent = message ?? "";
    byId("problem").hidden = !message;
    this.#input.ariaInvalid = Boolean(message);
  }

  setRunning(isRunning) {
    const hadFocus = [byId("run"), byId("stop")].includes(document.activeElement);
    byId("run").hidden = isRunning;
    byId("stop").hidden = !isRunning;
    document.body.classList.toggle("running", isRunning);
    if (hadFocus) byId(isRunning ? "stop" : "run").focus();
  }

  #paint() {
    byId("editor").classList.toggle("edited", this.text !== (this.#shown ?? this.text));
    byId("editor")
      .querySelector("pre")
      .replaceChildren(highlighted(`${this.text}\n`, SQL));
  }
}
