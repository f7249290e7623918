// Builds elements. Strings always become text nodes, so a speaker id is never read as markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const element = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const drawing = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const named = (speakerId, attributes = {}) => element("bdi", attributes, speakerId);

/** Replaces a card's messages. Each is [tone, ...content]. */
export function say(card, ...messages) {
  const lines = messages.map(([tone, ...content]) =>
    element("p", { class: `message ${tone}` }, ...content));
  card.querySelector(".messages").replaceChildren(...lines);
}

/** Resolves to whether the dialog was confirmed. */
export function confirmed(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}
