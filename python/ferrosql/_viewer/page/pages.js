// A result's rows, fetched a page at a time and only while something on the screen waits for them.

import { json } from "./api.js";

const PAGE_ROWS = 64;
const KEPT_PAGES = 100;

export class Pages {
  #result;
  #pages = new Map();

  constructor(result) {
    this.#result = result;
  }

  async row(index, signal) {
    signal.throwIfAborted();
    const number = Math.floor(index / PAGE_ROWS);
    const page = this.#pages.get(number) ?? this.#fetch(number);
    this.#pages.delete(number);
    this.#pages.set(number, page);
    if (this.#pages.size > KEPT_PAGES) this.#pages.delete(this.#pages.keys().next().value);

    const leave = () => --page.waiting || page.drop();
    page.waiting++;
    signal.addEventListener("abort", leave);
    const rows = await page.rows.finally(() => signal.removeEventListener("abort", leave));
    signal.throwIfAborted();
    return rows[index % PAGE_ROWS];
  }

  #fetch(number) {
    const controller = new AbortController();
    const url = this.#result.url("rows", { start: number * PAGE_ROWS, count: PAGE_ROWS });
    const drop = () => {
      controller.abort();
      if (this.#pages.get(number) === page) this.#pages.delete(number);
    };
    const page = { waiting: 0, drop, rows: json(url, controller.signal) };
    page.rows.catch(drop);
    return page;
  }
}
