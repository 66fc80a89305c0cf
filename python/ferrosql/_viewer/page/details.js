// The panel that shows one row in full.

import { Latest, attempt, json } from "./api.js";
import { sound } from "./audio.js";
import { byId, element } from "./dom.js";
import { size, whole } from "./format.js";
import { broken, orStill, picture, thumbnailUrl } from "./media.js";
import { videoPlayer } from "./video.js";

function blobSection(result, row, field, signal) {
  const cell = { row, column: field.column };
  const [url, thumbnail] = [result.url("blob", cell), thumbnailUrl(result, cell, 760)];
  const stage = element("div", { class: `stage ${field.kind ?? ""}` });
  const fail = (reason) => stage.replaceChildren(broken(reason));
  if (field.problem) {
    fail(field.problem);
  } else if (field.kind === "image") {
    attempt(signal, async () => stage.append(await picture(thumbnail, signal)), fail);
  } else if (field.kind === "video") {
    stage.append(videoPlayer(url, { controls: true }, signal, orStill(stage, thumbnail, signal, fail)));
  } else if (field.kind === "audio") {
    stage.append(sound(url, field.value, signal, fail));
    stage.querySelector("audio").controls = true;
  }
  return element(
    "figure",
    {},
    (field.kind !== "bytes" || field.problem) && stage,
    field.start && element("pre", {}, field.start),
    element(
      "figcaption",
      {},
      element("b", {}, field.name),
      element("span", {}, field.summary ?? size(field.value)),
      element("a", { href: url, download: true }, "Save"),
    ),
  );
}

const isBlob = (field) => typeof field.value === "number";

function fieldList(fields) {
  const shown = (field) =>
    field.value === null ? element("i", {}, "NULL") : isBlob(field) ? size(field.value) : field.value;
  const pair = (field) => [
    element("dt", { title: `${field.name}: ${field.type}` }, field.name),
    element("dd", {}, shown(field)),
  ];
  return element("dl", {}, fields.flatMap(pair));
}

export class Details {
  #panel = byId("details");
  #loading = new Latest();

  get isOpen() {
    return !this.#panel.hidden;
  }

  close() {
    this.#loading.stop();
    this.#panel.hidden = true;
    byId("details-content").replaceChildren();
  }

  show(result, row) {
    const signal = this.#loading.start();
    const content = byId("details-content");
    this.#panel.hidden = false;
    this.#panel.querySelector("h2").textContent = `Row ${whole(row + 1)} of ${whole(result.count)}`;
    content.ariaBusy = true;
    const replace = (...parts) => {
      content.replaceChildren(...parts);
      content.ariaBusy = false;
    };
    const load = async () => {
      const { fields, stored } = await json(result.url("details", { row }), signal);
      replace(
        ...fields.filter(isBlob).map((field) => blobSection(result, row, field, signal)),
        fieldList(fields.filter((field) => !isBlob(field))),
        ...(stored.length ? [element("h3", {}, "The dataset's other columns, by sample_id"), fieldList(stored)] : []),
      );
    };
    attempt(signal, load, (reason) => replace(broken(reason)));
  }
}
