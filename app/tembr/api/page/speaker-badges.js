// What stands out about a speaker.

import { badge } from "./dom.js";
import { isFormer } from "./models.js";
import { KINDS } from "./words.js";

export const badgesOf = ({ kind, status, locked_until: lockedUntil, model }) => [
  kind !== "customer" && badge(kind === "staff" ? "note" : "bad", KINDS[kind]),
  status !== "enrolled" && badge("warn", "Needs more speech"),
  lockedUntil && badge("bad", "Locked"),
  isFormer(model) && badge("plain", "Former model"),
].filter(Boolean).map((each) => [" ", each]);
