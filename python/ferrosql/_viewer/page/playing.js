// What all players share: one plays at a time, and none outlives its place on the page.

import { element } from "./dom.js";

let current;

export function player(tag, attributes, signal, fail) {
  const media = element(tag, attributes);
  const play = () => {
    if (current !== media) current?.pause();
    current = media;
  };
  const reason = "It is damaged, or in a format that this browser does not play.";
  media.addEventListener("play", play, { signal });
  media.addEventListener("error", () => fail(reason, `Cannot play this ${tag}`), { signal });
  // Browsers allow only so many players, and free one only when it has no source.
  signal.addEventListener("abort", () => {
    media.removeAttribute("src");
    media.load();
  });
  return media;
}

/** A play that is interrupted or fails rejects, and the `error` event tells what matters. */
export const play = (media) => media.play().catch(() => {});

export const toggle = (media) => (media.paused ? play(media) : media.pause());
