// What surrounds every result: the masthead, the help and the colours.

import { byId, element, icon } from "./dom.js";
import { counted } from "./format.js";

const root = document.documentElement;

export function switchTheme() {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

export const showHelp = () => byId("help").showModal();

export function setUpFrame() {
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  for (const button of document.querySelectorAll("[data-icon]")) button.prepend(icon(button.dataset.icon));
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.addEventListener("pointerdown", (event) => event.target === dialog && dialog.close());
  }
  byId("switch-theme").onclick = switchTheme;
  byId("show-help").onclick = showHelp;
}

export function describeDataset({ name, path, version, count, columns }) {
  document.title = `${name} · ferrosql`;
  Object.assign(byId("dataset-name"), { textContent: name, title: path });
  byId("dataset-about").textContent = `${counted(count, "row")} · version ${version}`;
  byId("schema").append(...columns.flatMap(({ name, type }) => [element("dt", {}, name), element("dd", {}, type)]));
}
