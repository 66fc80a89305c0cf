// Video as its first frame, which plays without sound under the pointer.

import { element, icon } from "./dom.js";
import { duration } from "./format.js";
import { play, player } from "./playing.js";

export function videoPlayer(url, attributes, signal, fail) {
  const video = player("video", { src: url, preload: "metadata", playsinline: true, ...attributes }, signal, fail);
  // Given a picture that it cannot decode, a browser plays the sound alone.
  const check = () => video.videoWidth || fail();
  video.addEventListener("loadedmetadata", check, { signal });
  return video;
}

export function clip(url, signal, fail) {
  const video = videoPlayer(url, { loop: true, tabindex: -1 }, signal, fail);
  const badge = element("span", { class: "badge" });
  video.muted = true;
  video.onloadedmetadata = () => badge.replaceChildren(icon("play"), duration(video.duration));
  const hover = { onpointerenter: () => play(video), onpointerleave: () => video.pause() };
  return element("div", { class: "clip", ...hover }, video, badge);
}
