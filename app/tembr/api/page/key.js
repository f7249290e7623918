// Asks for a key, and shows only what that key may do.

import { call, useKey } from "./api.js";
import { button, byId, fill } from "./dom.js";
import { message, reported, say } from "./messages.js";
import { announce, on } from "./news.js";

const ROLES = ["none", "query", "enrol", "admin"];
const LABELS = { none: "Enter a key", query: "Query key", enrol: "Enrol key", admin: "Admin key" };
const RETRY_MS = 2000;

const dialog = byId("key-dialog");
let role = null;

export const may = (needed) => ROLES.indexOf(role) >= ROLES.indexOf(needed);

function setRole(found) {
  say(byId("service"));
  if (found === role) return;
  role = found;
  fill(byId("change-key"), LABELS[role]);
  byId("change-key").ariaLabel = role === "none" ? null : `${LABELS[role]}: change`;
  for (const node of document.querySelectorAll("[data-needs]")) node.hidden = !may(node.dataset.needs);
  for (const node of document.querySelectorAll("[data-lacks]")) node.hidden = may(node.dataset.lacks);
  announce("role");
}

function askForKey() {
  byId("change-key").hidden = false;
  if (!dialog.open) dialog.showModal();
}

/** The key in use stays until the service has accepted another. */
async function tryTypedKey() {
  const typed = byId("key").value.trim();
  const { role: found } = await call("GET", "key", { withKey: typed });
  if (!dialog.open) return;
  useKey(typed);
  dialog.close();
  setRole(found);
}

/** Only the service's own answer settles the role. A failed request is made again. */
async function findRole() {
  try {
    setRole((await call("GET", "key", { withKey: "" })).role);
  } catch (error) {
    if (error.status === 401) {
      setRole("none");
      askForKey();
    } else {
      say(byId("service"), message("bad", [error.message, error.mayPass && " Trying again…"]));
      if (error.mayPass) setTimeout(findRole, RETRY_MS);
    }
  }
}

export function startKey() {
  for (const note of document.querySelectorAll("[data-lacks]")) {
    note.append(button("Enter a key", askForKey));
  }
  byId("change-key").addEventListener("click", askForKey);
  byId("cancel-key").addEventListener("click", () => dialog.close());
  byId("key-form").addEventListener("submit", (event) => {
    event.preventDefault();
    byId("key").select();
    reported(dialog, tryTypedKey);
  });
  dialog.addEventListener("close", () => {
    byId("key").value = "";
    say(dialog);
  });
  on("key-refused", askForKey);
  findRole();
}
