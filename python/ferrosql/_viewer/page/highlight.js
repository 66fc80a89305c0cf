// Colours for SQL and Python.

import { element } from "./dom.js";

const SQL_WORDS =
  "all and as asc between by case cast cross desc distinct else end except exclude exists false from full group having " +
  "ilike in inner intersect is join left like limit not null nulls offset on or order outer over partition qualify " +
  "recursive replace right select then true union using values when where with";

const language = (parts, flags) =>
  new RegExp(
    Object.entries(parts)
      .map(([kind, { source }]) => `(?<${kind}>${source})`)
      .join("|"),
    flags,
  );

const SHARED = { call: /\b[a-z_]\w*(?=\()/, number: /\b\d+(?:\.\d*)?(?:e[-+]?\d+)?/, word: /\w+/ };

export const SQL = language(
  {
    comment: /--.*|\/\*[^]*?(?:\*\/|$)/,
    string: /'[^']*'?/,
    quoted: /"[^"]*"?/,
    keyword: new RegExp(`\\b(?:${SQL_WORDS.replaceAll(" ", "|")})\\b`),
    ...SHARED,
  },
  "gi",
);

export const PYTHON = language(
  {
    comment: /#.*/,
    string: /"""[^]*?"""|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/,
    keyword: /\b(?:import|as|True|False)\b/,
    ...SHARED,
  },
  "gi",
);

export function highlighted(text, tokens) {
  const nodes = document.createDocumentFragment();
  let end = 0;
  for (const match of text.matchAll(tokens)) {
    const kind = Object.keys(match.groups).find((kind) => match.groups[kind] !== undefined);
    nodes.append(text.slice(end, match.index), element("span", { class: `token-${kind}` }, match[0]));
    end = match.index + match[0].length;
  }
  nodes.append(text.slice(end));
  return nodes;
}
