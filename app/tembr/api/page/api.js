// Talks to the service. The key lives in this module alone, and is gone when the page closes.

import { announce } from "./news.js";

let key = "";

export function useKey(accepted) {
  key = accepted;
}

/** `mayPass` says that the same request could succeed later. */
const failure = (problem, mayPass = false) =>
  Object.assign(new Error(problem.detail), problem, { mayPass });

function headersOf({ withKey = key, requestId, json }) {
  // A header holds bytes, so the key's text goes in as UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(withKey));
  return {
    ...(withKey && { Authorization: `Bearer ${bytes}` }),
    ...(requestId && { "X-Request-ID": requestId }),
    ...(json && { "Content-Type": "application/json" }),
  };
}

function bodyOf({ form, json }) {
  if (!form) return json && JSON.stringify(json);
  const body = new FormData();
  for (const [name, values] of Object.entries(form)) {
    for (const value of [values].flat()) if (value) body.append(name, value);
  }
  return body;
}

/** `options` may hold `query`, `form` or `json`, and `signal`, `requestId` and `withKey`. */
export async function call(method, path, options = {}) {
  const { query, signal } = options;
  const address = query ? `${path}?${new URLSearchParams(query)}` : path;
  let response, text;
  try {
    response = await fetch(address, { method, signal, body: bodyOf(options), headers: headersOf(options) });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw failure({ detail: "The service does not answer." }, true);
  }
  if (response.ok) return text ? JSON.parse(text) : null;
  const { status, headers } = response;
  if (status === 401 && !("withKey" in options)) announce("key-refused");
  const problem = headers.get("Content-Type") === "application/problem+json"
    ? JSON.parse(text)
    : { status, detail: `The service, or a proxy before it, answered ${status}.` };
  throw failure(problem, status === 401 || status === 408 || status >= 500);
}

export const pathOf = (collection, id) => `${collection}/${encodeURIComponent(id)}`;

/** A speaker's summary, or undefined. Unlike reading the speaker, this adds nothing to their history. */
export async function lookUp(speakerId, signal) {
  const { speakers } = await call("GET", "speakers", { query: { prefix: speakerId, limit: 1 }, signal });
  return speakers.find((each) => each.speaker_id === speakerId);
}

/** Gives a source of signals. Each aborts the one before, so a slow answer never replaces a later one. */
export function latestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}
