// Builds elements. Strings always become text nodes, so a speaker id is never read as markup.

export const byId = (id) => document.getElementById(id);

/** Leaves out children that are false, null or empty, so that `condition && child` can be one. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

function built(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    // The content security policy refuses a `style` attribute, and allows the properties.
    if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  return fill(node, children);
}

export const element = (tag, attributes = {}, ...children) =>
  built(document.createElement(tag), attributes, children);

export const drawing = (tag, attributes = {}, ...children) =>
  built(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const named = (usersText, attributes = {}) => element("bdi", attributes, usersText);
export const hint = (...content) => element("p", { class: "hint" }, content);
export const badge = (tone, text) => element("span", { class: `badge ${tone}` }, text);

export function button(label, onClick, attributes = {}) {
  const node = element("button", { type: "button", class: "quiet small", ...attributes }, label);
  node.addEventListener("click", () => onClick());
  return node;
}

export const row = ([head, ...cells]) =>
  element("tr", {}, element("th", { scope: "row" }, head), cells.map((cell) => element("td", {}, cell)));

export const table = (columns, rows) =>
  element("table", {},
    element("thead", {}, element("tr", {}, columns.map((name) => element("th", { scope: "col" }, name)))),
    element("tbody", {}, rows.map(row)));

/** A list of [term, value], without the terms that have no value. */
export const facts = (...pairs) =>
  element("dl", {}, pairs.map(([term, value]) =>
    value && element("div", {}, element("dt", {}, term), element("dd", {}, value))));

export const reveal = (node) => node.scrollIntoView({ block: "nearest" });
