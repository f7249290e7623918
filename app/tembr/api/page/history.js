// Lists what happened to a speaker, so that support can see why someone keeps failing.

import { flawsOf } from "./advice.js";
import { call } from "./api.js";
import { badge, button, element, hint } from "./dom.js";
import { reported } from "./messages.js";
import { moment, score, seconds, spelt } from "./words.js";

const PAGE_LENGTH = 10;
const ACTIONS = {
  enrol: "Enrolment",
  verify: "Verification",
  identify: "Identification",
  read: "Record viewed",
  clear_lockout: "Failed attempts cleared",
  delete_recording: "Recording removed",
  move: "Moved to the new model",
};
const MODES = { add: "Speech added", replace: "Voiceprint replaced" };

function titleOf({ action, mode, session_id: sessionId, final }) {
  if (sessionId) return final ? "Live call ended" : "Live call";
  return MODES[mode] ?? ACTIONS[action] ?? spelt(action);
}

function entry(event) {
  const { decision, reason, speech_seconds: speechSeconds } = event;
  const badges = [
    decision === "match" && badge("good", "Match"),
    reason && badge(decision === "insufficient_speech" ? "warn" : "bad", spelt(reason)),
    event.force && badge("warn", "Checks skipped"),
    ...flawsOf(event).map(({ label }) => badge("warn", label)),
  ];
  const details = [
    moment(event.time),
    event.score !== null && `score ${score(event.score)} against ${score(event.threshold)}`,
    speechSeconds !== null && `${seconds(speechSeconds)} of speech`,
    `key\u00a0${event.key}`,
  ];
  return element("li", {}, element("div", {},
    element("strong", {}, titleOf(event)),
    badges.map((each) => each && [" ", each]),
    hint(details.filter(Boolean).join(" · "))));
}

/** The newest events, with a button for older ones. Its failures are shown in `card`. */
export async function historyOf(speakerId, card, signal) {
  const list = element("ul", { id: "history", class: "entries" });
  const older = button("Show older", () => reported(card, load));
  let cursor = "";

  async function load() {
    const query = { speaker_id: speakerId, limit: PAGE_LENGTH, cursor };
    const page = await call("GET", "events", { query, signal });
    if (query.cursor !== cursor) return; // a double click
    list.append(...page.events.map(entry));
    cursor = page.next_cursor;
    older.hidden = !cursor;
  }

  await load();
  return list.firstChild ? [list, older] : hint("No history is kept.");
}
