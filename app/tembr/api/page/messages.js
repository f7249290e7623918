// What a card tells the user, and the questions that are asked before anything is destroyed.

import { explanation } from "./advice.js";
import { button, byId, element, fill, reveal } from "./dom.js";

/** `actions` are buttons. */
export function message(tone, content, ...actions) {
  return element("div", { class: `message ${tone}` },
    element("p", {}, content),
    actions.some(Boolean) && element("div", { class: "controls" }, actions));
}

/** Replaces a card's messages, and scrolls to them. */
export function say(card, ...messages) {
  const place = fill(card.querySelector(".messages"), messages);
  if (place.firstChild) reveal(place);
}

/** Runs `work`, and shows its failure in the card. One that may pass gets a button to try again. */
export async function reported(card, work) {
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    const again = () => {
      say(card);
      reported(card, work);
    };
    say(card, message("bad", explanation(error), error.mayPass && button("Try again", again)));
  }
}

export function confirmed(title, content, action) {
  const dialog = byId("confirm-dialog");
  fill(byId("confirm-title"), title);
  fill(byId("confirm-text"), content);
  fill(byId("confirm"), action);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}
