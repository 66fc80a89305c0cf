// Where a scroll bar stands in content of any height.
//
// Browsers cap an element's height, Firefox at 17 million pixels. Beyond the cap, dragging the bar moves through the
// content in proportion, while a wheel or a finger still moves it pixel for pixel, and the bar catches up at rest.

import { clamp } from "./dom.js";

const MOST_HEIGHT = 8_000_000;
// Near either end the bar is exact, so that scrolling runs out just where the content does.
const MARGIN = 20_000;
const LONGEST_STEP = 3_000;

function scaled(position, from, to) {
  if (from === to || position <= MARGIN) return position;
  if (position >= from - MARGIN) return to - (from - position);
  return MARGIN + ((position - MARGIN) * (to - 2 * MARGIN)) / (from - 2 * MARGIN);
}

export class Track {
  /** Of the window's top, in the content. */
  offset = 0;
  #viewport;
  #sheet;
  #top = 0;
  #height = 0;
  #wheeledAt = -Infinity;

  constructor(viewport, sheet) {
    this.#viewport = viewport;
    this.#sheet = sheet;
    viewport.addEventListener("wheel", (event) => (this.#wheeledAt = event.timeStamp), { passive: true });
  }

  /** What to take from a position in the content to get that on the sheet. */
  get shift() {
    return this.offset - this.#top;
  }

  get #lastOffset() {
    return Math.max(0, this.#height - this.#viewport.clientHeight);
  }

  get #lastTop() {
    return Math.min(this.#lastOffset, MOST_HEIGHT - this.#viewport.clientHeight);
  }

  setHeight(height) {
    this.#height = height;
    this.#sheet.style.height = `${Math.min(height, MOST_HEIGHT)}px`;
  }

  moveTo(offset) {
    this.offset = clamp(Math.round(offset), 0, this.#lastOffset);
    this.#viewport.scrollTop = scaled(this.offset, this.#lastOffset, this.#lastTop);
    this.#top = this.#viewport.scrollTop;
  }

  /** Takes up what the user has scrolled, and tells whether that was a leap. */
  follow() {
    const top = this.#viewport.scrollTop;
    const step = top - this.#top;
    const isLeap = Math.abs(step) > LONGEST_STEP && performance.now() - this.#wheeledAt > 300;
    const isExact = isLeap || this.#lastOffset === this.#lastTop;
    this.offset = isExact ? Math.round(scaled(top, this.#lastTop, this.#lastOffset)) : this.offset + step;
    this.offset = clamp(this.offset, 0, this.#lastOffset);
    this.#top = top;
    if (top < 1 || top > this.#lastTop - 1) this.settle();
    return isLeap;
  }

  settle() {
    if (this.#lastOffset !== this.#lastTop) this.moveTo(this.offset);
  }
}
