// One speaker: their standing, recordings and history, and what an admin can do about them.

import { flawsOf } from "./advice.js";
import { call, latestOnly, lookUp, pathOf } from "./api.js";
import { badge, button, byId, element, facts, fill, hint, named } from "./dom.js";
import { addSpeechTo } from "./enrol.js";
import { askToErase, askToOptOut } from "./erasing.js";
import { historyOf } from "./history.js";
import { may } from "./key.js";
import { confirmed, message, reported, say } from "./messages.js";
import { modelName } from "./models.js";
import { announce, on } from "./news.js";
import { verifyAs } from "./recognise.js";
import { badgesOf } from "./speaker-badges.js";
import { go, shown } from "./views.js";
import { count, counted, KINDS, moment, percent, seconds } from "./words.js";

const card = byId("speaker");
const newRead = latestOnly();

const action = (label, work, attributes) => button(label, () => reported(card, work), attributes);

/** Shows a change without reading the speaker again, which would fill their history with reads. */
async function showChanged(speaker, outcome) {
  const { speaker_id: speakerId } = speaker;
  announce("changed", speakerId);
  if (shown().speakerId !== speakerId) return;
  const signal = newRead();
  await show({ ...speaker, ...(await lookUp(speakerId, signal)) }, signal);
  byId("speaker-title").focus();
  say(card, message("good", outcome));
}

async function clearLockout(speaker) {
  await call("DELETE", pathOf("lockouts", speaker.speaker_id));
  await showChanged(speaker, "The failed attempts are cleared.");
}

async function remove(speaker, recording) {
  const text = `The recording of ${moment(recording.created_at)}, with ${seconds(recording.speech_seconds)} of speech, `
    + "is erased for good. The voiceprint is rebuilt from the others.";
  if (!(await confirmed("Remove this recording?", text, "Remove"))) return;
  await call("DELETE", pathOf("recordings", recording.recording_id));
  const recordings = speaker.recordings.filter((each) => each !== recording);
  await showChanged({ ...speaker, recordings }, "The recording is removed.");
}

async function end(ask, speakerId) {
  const outcome = await ask(speakerId);
  if (outcome) say(byId("people"), outcome);
}

function lockout(speaker) {
  const { locked_until: until, failed_attempts: failures } = speaker;
  const clear = (label) => action(label, () => clearLockout(speaker));
  if (until) return message("bad", `Locked until ${moment(until)}, after too many failed attempts.`, clear("Clear the lockout"));
  return failures > 0 && message("warn", `${counted(failures, "failed attempt")} since the last match or lockout.`, clear("Clear"));
}

function recordingRow(speaker, recording, index) {
  const { snr_db: snrDb, bandwidth_hz: bandwidthHz, clipped_share: clipped } = recording.quality;
  const flaws = flawsOf(recording).map(({ label }) => [" ", badge("warn", label)]);
  return element("li", {},
    element("div", {},
      element("strong", {}, `${seconds(recording.speech_seconds)} of speech`),
      flaws.length ? flaws : [" ", badge("good", "Clear")],
      recording.from_login && [" ", badge("plain", "From a login")],
      hint(`${moment(recording.created_at)} · SNR\u00a0${Math.round(snrDb)}\u00a0dB · up to ${count(bandwidthHz)}\u00a0Hz`,
        clipped > 0 && ` · ${percent(clipped)} clipped`)),
    speaker.recordings.length > 1
      && action("Remove", () => remove(speaker, recording), { "aria-label": `Remove recording ${index + 1}` }));
}

async function show(speaker, signal) {
  const { speaker_id: speakerId, kind, last_matched_at: matchedAt, consent_reference: consent } = speaker;
  const events = await historyOf(speakerId, card, signal);
  fill(byId("speaker-title"), named(speakerId), badgesOf(speaker));
  fill(byId("record"),
    lockout(speaker),
    facts(
      ["Kind", KINDS[kind]],
      ["Speech", [seconds(speaker.speech_seconds), speaker.needed_seconds > 0 && `, needs ${Math.ceil(speaker.needed_seconds)} s more`]],
      ["Enrolled", moment(speaker.created_at)],
      ["Last matched", kind === "customer" && (matchedAt ? moment(matchedAt) : "Never")],
      ["Model", modelName(speaker.model)],
      ["Consent reference", consent && named(consent)]),
    element("div", { class: "controls" },
      kind === "customer" && speaker.status === "enrolled" && button("Verify", () => verifyAs(speakerId)),
      button("Add speech", () => addSpeechTo(speaker)),
      kind === "customer" && action("Opt out", () => end(askToOptOut, speakerId), { class: "quiet small grave" }),
      action("Erase", () => end(askToErase, speakerId), { class: "quiet small grave" })),
    element("h3", {}, "Recordings"),
    element("ul", { id: "recordings", class: "entries" },
      speaker.recordings.map((recording, index) => recordingRow(speaker, recording, index))),
    element("h3", {}, "History"),
    events);
}

async function read(speakerId, signal) {
  try {
    await show(await call("GET", pathOf("speakers", speakerId), { signal }), signal);
  } catch (error) {
    if (error.code !== "unknown_speaker") throw error;
    announce("erased", speakerId);
    say(byId("people"), message("note", [named(speakerId), " is no longer enrolled."]));
  }
}

function open() {
  const [{ speakerId }, signal] = [shown(), newRead()];
  card.hidden = !speakerId || !may("admin");
  say(card);
  fill(byId("record"));
  fill(byId("speaker-title"), !card.hidden && named(speakerId));
  if (card.hidden) return;
  byId("speaker-title").focus();
  reported(card, () => read(speakerId, signal));
}

export function startSpeaker() {
  byId("close-speaker").addEventListener("click", () => go("speakers"));
  on("view role", open);
  on("erased", (speakerId) => speakerId === shown().speakerId && go("speakers", undefined, { replace: true }));
}
