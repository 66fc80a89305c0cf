// Keys that work anywhere on the page but in a field or a dialogue. Escape works in fields too.

export function bindKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("textarea, select") && event.key !== "Escape";
    const isTaken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    if (!action || isTyping || isTaken || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    action();
  });
}
