// The dialogue with the loader's code.

import { Latest, attempt, json } from "./api.js";
import { byId } from "./dom.js";
import { PYTHON, highlighted } from "./highlight.js";
import { broken } from "./media.js";

const [dialog, copy, loading] = [byId("code"), byId("copy-code"), new Latest()];
const listing = dialog.querySelector("pre");

dialog.addEventListener("close", () => dialog.open || loading.stop());
copy.addEventListener("click", async () => {
  await navigator.clipboard.writeText(listing.textContent);
  copy.lastChild.textContent = "Copied";
});

export function showCode(result) {
  const signal = loading.start();
  listing.replaceChildren();
  copy.lastChild.textContent = "Copy";
  dialog.showModal();
  const load = async () => listing.append(highlighted((await json(result.url("code"), signal)).code, PYTHON));
  attempt(signal, load, (reason) => listing.append(broken(reason)));
}
