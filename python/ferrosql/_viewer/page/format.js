// Numbers as people read them.

export const whole = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1) / 0.99995) / 3));
  return power ? `${(bytes / 1000 ** power).toFixed(1)} ${"kMGT"[power - 1]}B` : `${bytes} B`;
}

export const elapsed = (seconds) => (seconds < 1 ? `${Math.ceil(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

export function duration(seconds) {
  if (!Number.isFinite(seconds)) return "";
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

// Cells come as text, since JavaScript's numbers do not hold every integer.
export function rounded(text, digits) {
  if (!/[.e]/.test(text) || !Number.isFinite(+text)) return text;
  return String(+(+text).toPrecision(Math.max(digits, text.includes("e") ? 0 : Math.min(text.indexOf("."), 17))));
}
