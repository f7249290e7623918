// Shows one view at a time. The open speaker is in the history's state, so no id is in an address.

import { announce } from "./news.js";

const views = [...document.querySelectorAll("[data-view]")];
const links = [...document.querySelectorAll("nav a")];

export function shown() {
  const { view } = (views.find(({ dataset }) => `#${dataset.view}` === location.hash) ?? views[0]).dataset;
  return { view, speakerId: history.state?.speakerId };
}

function show() {
  const { view } = shown();
  for (const node of views) node.hidden = node.dataset.view !== view;
  for (const link of links) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  document.title = `${links.find((link) => link.ariaCurrent).text} · Tembr`;
  announce("view", shown());
}

export function go(view, speakerId, { replace = false } = {}) {
  if (view !== shown().view) scrollTo(0, 0);
  history[replace ? "replaceState" : "pushState"]({ speakerId }, "", `#${view}`);
  show();
}

export function startViews() {
  for (const link of links) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      go(link.hash.slice(1));
    });
  }
  addEventListener("popstate", show);
  show();
}
