// Sound as its waveform, which fills up as it plays.

import { attempt, content } from "./api.js";
import { element, icon, shape } from "./dom.js";
import { duration } from "./format.js";
import { player, toggle } from "./playing.js";

const BARS = 44;
// A waveform takes the whole file, decoded, so they are made one at a time. Longer sound is only streamed.
const MOST_DRAWN_BYTES = 8_000_000;
const MOST_DRAWN_SECONDS = 600;

const decoder = new OfflineAudioContext(1, 1, 8000);
let decoding = Promise.resolve();

function peaks(samples) {
  const heights = new Float32Array(BARS);
  for (let at = 0; at < samples.length; at++) {
    const bar = Math.floor((at * BARS) / samples.length);
    heights[bar] = Math.max(heights[bar], Math.abs(samples[at]));
  }
  const highest = Math.max(...heights, 1e-3);
  return Array.from(heights, (height) => height / highest);
}

function waveform(heights) {
  const d = heights.map((height, bar) => `M${bar + 0.5} ${-height}V${height + 0.001}`).join("");
  const bars = () => shape("svg", { viewBox: `0 -1.1 ${BARS} 2.2`, preserveAspectRatio: "none" }, shape("path", { d }));
  return [bars(), bars()];
}

export function sound(url, length, signal, fail) {
  const audio = player("audio", { src: url, preload: "metadata" }, signal, fail);
  const wave = element("div", { class: "wave" }, waveform(Array(BARS).fill(0)));
  const time = element("span", { class: "badge" });
  const onclick = (event) => (event.stopPropagation(), toggle(audio));
  const button = element("button", { class: "start", tabindex: -1, "aria-label": "Play", onclick }, icon("play"));
  const root = element("div", { class: "sound" }, audio, wave, button, time);

  const progress = () => {
    root.style.setProperty("--played", `${(100 * audio.currentTime) / audio.duration || 0}%`);
    if (!audio.paused && !signal.aborted) requestAnimationFrame(progress);
  };
  audio.onplay = audio.onpause = () => {
    button.replaceChildren(icon(audio.paused ? "play" : "pause"));
    progress();
  };
  audio.onseeked = () => audio.paused && progress();

  const draw = async () => {
    const bytes = await (await content(url, signal)).arrayBuffer();
    const decoded = await (decoding = decoding
      .then(() => signal.aborted || decoder.decodeAudioData(bytes))
      .catch(() => null));
    if (decoded && !signal.aborted) wave.replaceChildren(...waveform(peaks(decoded.getChannelData(0))));
  };
  audio.onloadedmetadata = () => {
    time.textContent = duration(audio.duration);
    if (length <= MOST_DRAWN_BYTES && audio.duration <= MOST_DRAWN_SECONDS)
      attempt(signal, draw, (reason) => fail(reason));
  };
  return root;
}
