// Talks to the service. The key lives in this module alone, and is gone when the page closes.

import { byId, confirmed } from "./dom.js";

let key = "";
let asking = null;

export function askForKey(wasWrong = false) {
  asking ??= (async () => {
    byId("key-hint").textContent = wasWrong
      ? "That key was not accepted."
      : "An admin key can do everything here. The page does not store it.";
    const given = await confirmed(byId("key-dialog"));
    if (given) key = byId("key").value.trim();
    byId("key").value = "";
    byId("change-key").hidden = false;
    asking = null;
    return given;
  })();
  return asking;
}

export async function call(method, path, fields) {
  const body = fields && new FormData();
  for (const [name, values] of Object.entries(fields ?? {})) {
    for (const value of [values].flat()) body.append(name, value);
  }
  for (;;) {
    const sent = key;
    // A header holds bytes, so the key's text goes in as UTF-8.
    const bytes = String.fromCharCode(...new TextEncoder().encode(sent));
    const headers = sent ? { Authorization: `Bearer ${bytes}` } : {};
    const response = await fetch(path, { method, body, headers }).catch(() => {
      throw new Error("The service does not answer. Is it still running?");
    });
    if (response.ok) return response.status === 204 ? null : response.json();
    if (response.status === 401 && (sent !== key || (await askForKey(sent !== "")))) continue;
    const problem = await response.json().catch(() => ({}));
    throw Object.assign(new Error(problem.detail ?? `The service answered ${response.status}.`), problem);
  }
}

export const speakerPath = (speakerId) => `speakers/${encodeURIComponent(speakerId)}`;
