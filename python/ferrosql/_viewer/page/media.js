// One blob, in a box of a given size.

import { Problem, attempt, content } from "./api.js";
import { sound } from "./audio.js";
import { element, icon } from "./dom.js";
import { size } from "./format.js";
import { clip } from "./video.js";

// A few fixed sizes, so that the browser's cache serves a tile of any.
const SIDES = [96, 192, 384, 768, 1536];

export const broken = (label, reason) =>
  element("div", { class: "notice broken", title: reason }, icon("warning"), element("span", {}, label));

export async function picture(source, signal) {
  const url = URL.createObjectURL(await content(source, signal));
  const image = element("img", { src: url, alt: "", draggable: "false" });
  const unreadable = () => Promise.reject(new Problem("The browser cannot decode it.", "DecodeError"));
  await image
    .decode()
    .catch(unreadable)
    .finally(() => URL.revokeObjectURL(url));
  signal.throwIfAborted();
  image.classList.toggle("tiny", Math.max(image.naturalWidth, image.naturalHeight) < SIDES[0]);
  return image;
}

export function thumbnailUrl(result, cell, pixels) {
  const side = SIDES.find((side) => side >= pixels * devicePixelRatio) ?? SIDES.at(-1);
  return result.url("thumbnail", { ...cell, side });
}

/** For a video that the browser cannot play: the server may still decode a frame of it. */
export function orStill(box, source, signal, fail) {
  const note = element("span", { class: "badge", title: "This browser cannot play its codec." }, "still");
  const show = async () => box.replaceChildren(element("div", { class: "clip" }, await picture(source, signal), note));
  return () => attempt(signal, show, (reason) => fail(reason, "Cannot play this video"));
}

/** Fills `box` with the blob at `cell`, a row and a column, whose length is `length`. */
export function showBlob(box, result, cell, length, pixels, signal) {
  const { kind } = result.columns[cell.column];
  const fail = (reason, label = "Cannot be read") => box.replaceChildren(broken(label, reason));
  if (length === null || kind === "bytes") {
    box.append(element("div", { class: "notice" }, length === null ? "NULL" : size(length)));
  } else if (kind === "image") {
    const show = async () => box.append(await picture(thumbnailUrl(result, cell, pixels), signal));
    attempt(signal, show, (reason, cause) => fail(reason, cause === "DecodeError" ? "Broken image" : undefined));
  } else if (kind === "audio") {
    box.append(sound(result.url("blob", cell), length, signal, fail));
  } else {
    box.append(clip(result.url("blob", cell), signal, orStill(box, thumbnailUrl(result, cell, pixels), signal, fail)));
  }
}
