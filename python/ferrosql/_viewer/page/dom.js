// Making elements. Strings only ever become text nodes and attribute values, and the page's policy forbids parsing any.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const ICONS = {
  close: "m4 4 8 8M12 4l-8 8",
  code: "M5.5 4 1.8 8l3.7 4M10.5 4l3.7 4-3.7 4",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  fit: "M2 5.5V2h3.5M10.5 2H14v3.5M14 10.5V14h-3.5M5.5 14H2v-3.5M5 6h6v4H5z",
  grid: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
  help: "M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M6.2 6.3a1.8 1.8 0 1 1 2.7 1.6c-.6.3-.9.7-.9 1.3M8 11.4v.1",
  left: "M10 3.5 5.5 8l4.5 4.5",
  pause: "M4.5 3.5h2v9h-2zM9.5 3.5h2v9h-2z",
  play: "M5 3.2v9.6L12.7 8z",
  right: "M6 3.5 10.5 8 6 12.5",
  stop: "M4 4h8v8H4z",
  table: "M2.5 3.5h11M2.5 8h11M2.5 12.5h11",
  theme: "M13.5 9.7A6 6 0 1 1 6.3 2.5a5.2 5.2 0 0 0 7.2 7.2",
  warning: "M8 2.2 14.3 13.3H1.7zM8 6.5v3M8 11.4v.1",
};

export const icon = (name) =>
  shape(
    "svg",
    { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    shape("path", { d: ICONS[name] }),
  );

export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
