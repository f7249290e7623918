// The card that enrols. It creates a speaker, and adds to one only when the user has said so.

import { explanation, flawsOf } from "./advice.js";
import { call, lookUp, latestOnly } from "./api.js";
import { Capture } from "./capture.js";
import { byId, fill, named } from "./dom.js";
import { erase } from "./erasing.js";
import { afterTyping, IdField } from "./id-field.js";
import { may } from "./key.js";
import { confirmed, message, reported, say } from "./messages.js";
import { announce, on } from "./news.js";
import { go } from "./views.js";
import { seconds } from "./words.js";

const NEEDED_SECONDS = 3;
const ADVISED_SECONDS = 20;
const OUTCOMES = { customer: " is enrolled", staff: " is enrolled as staff", fraudster: " is on the watchlist" };
// The recording may be fine under another id, or with other options.
const AMENDABLE = ["different_voice", "invalid_speaker_id", "opted_out", "several_voices", "speaker_exists", "watchlist"];

const card = byId("enrol");
const name = new IdField(byId("name"));
const capture = new Capture(card, { multiple: true, begin: () => jobOf(application()) });
const newLookUp = latestOnly();
let known; // the speaker who has the typed id, as far as this key can tell
let isAdding = false;
let reportedId = null; // whom the card's messages are about

function showProgress(speechSeconds) {
  byId("speech").value = speechSeconds;
  const goal =
    speechSeconds < NEEDED_SECONDS ? `${NEEDED_SECONDS} s are needed, and ${ADVISED_SECONDS} s are best.`
    : speechSeconds < ADVISED_SECONDS ? `That is enough, and ${ADVISED_SECONDS} s are best.`
    : "That is plenty.";
  fill(byId("speech-text"), speechSeconds > 0 && `${Math.floor(speechSeconds)} s of speech. `, goal);
}

function showName() {
  const speaker = known && named(known.speaker_id);
  fill(byId("name-note"),
    isAdding ? ["The next recording is added to ", speaker, "."]
    : known ? [speaker, ` is enrolled already, with ${seconds(known.speech_seconds)} of speech.`]
    : "Say anything, in any language: tell what you did yesterday.");
  byId("name-note").classList.toggle("taken", Boolean(known));
  showProgress(known?.speech_seconds ?? 0);
}

function setKnown(speaker, { toAdd = false } = {}) {
  newLookUp();
  [known, isAdding] = [speaker, toAdd];
  showName();
}

async function lookUpName() {
  if (!may("admin") || !name.value || isAdding) return;
  // Only a courtesy: if it fails, the service still refuses to create a speaker twice.
  await lookUp(name.value, newLookUp()).then(setKnown, () => {});
}

/** Nothing of one person's enrolment may carry over to the next. */
function clearForm() {
  name.value = byId("consent").value = "";
  byId("kind").value = "customer";
  byId("force").checked = byId("enrol-options").open = false;
  setKnown(undefined);
}

function application() {
  return name.required("Type a name first.") && {
    speaker_id: name.value,
    mode: isAdding ? "add" : "create",
    kind: may("admin") && byId("kind").value,
    force: may("admin") && byId("force").checked,
    consent_reference: byId("consent").value.trim(),
  };
}

function jobOf(fields) {
  const storedSeconds = isAdding ? known.speech_seconds : 0;
  return fields && {
    enoughSeconds: ADVISED_SECONDS,
    hear: ({ speechSeconds }) => showProgress(storedSeconds + speechSeconds),
    failed: showName,
    send: (files, request) => enrol(fields, files, request),
  };
}

async function enrol(fields, files, request) {
  try {
    const speaker = await call("POST", "enroll", { form: { ...fields, files }, ...request });
    if (name.value === fields.speaker_id) clearForm();
    else showName();
    announce("changed", speaker.speaker_id);
    say(card, report(speaker));
    reportedId = speaker.speaker_id;
  } catch (error) {
    if (!AMENDABLE.includes(error.code)) throw error;
    showName();
    say(card, refusal(error, fields, files));
  }
}

function refusal(error, fields, files) {
  const resend = (changed) => capture.run(jobOf(changed), files);
  const speaker = () => named(fields.speaker_id);
  const again = capture.action("Send again", () => (name.value ? resend(application()) : name.input.focus()));
  if (error.code !== "speaker_exists") {
    return message("bad", [explanation(error), " You can change the id or the options, and send it again."],
      again, capture.discardAction());
  }
  const replace = async () => {
    const text = ["All recordings of ", speaker(), " give way to this one, and its voice becomes theirs."];
    if (await confirmed("Replace this voiceprint?", text, "Replace")) resend({ ...fields, mode: "replace" });
  };
  const canAdd = fields.mode === "create";
  return message("warn",
    [speaker(), canAdd ? " is enrolled already. Is this the same person?" : " is another kind of speaker.",
      " Nothing was stored. For someone else, type another id and send it again."],
    canAdd && capture.action("Same person: add it", () => resend({ ...fields, mode: "add" })),
    again, may("admin") && capture.action("Replace…", replace), capture.discardAction());
}

function report(speaker) {
  const { speaker_id: speakerId, speech_seconds: speechSeconds, duplicate_of: others } = speaker;
  const more = capture.action("Add more speech", () => addSpeechTo(speaker));
  const arrived = speaker.recordings.filter((each) => each.file_index !== null);
  const twins = others?.map((other, index) => [index > 0 && ", ", named(other)]);
  return [
    speaker.status === "enrolled"
      ? message("good", [named(speakerId), `${OUTCOMES[speaker.kind]}, with ${seconds(speechSeconds)} of speech.`],
        speechSeconds < ADVISED_SECONDS && more)
      : message("warn",
        [`${seconds(speechSeconds)} of speech was kept for `, named(speakerId),
          `, who cannot be matched without ${Math.ceil(speaker.needed_seconds)} s more.`,
          !may("admin") && " Discarding it takes an admin key."],
        more, may("admin") && capture.action("Discard", () => reported(card, () => discard(speakerId)))),
    speaker.duplicate && message("warn", ["This voice also matches ", twins ?? "another customer", "."]),
    flawsOf(...arrived).map(({ advice }) => message("warn", advice)),
  ];
}

async function discard(speakerId) {
  // Someone else may have finished this enrolment since the offer was made.
  if ((await lookUp(speakerId))?.status === "enrolled") {
    say(card, message("note", [named(speakerId), " has enough speech by now, and was not discarded."]));
  } else {
    await erase(speakerId);
    say(card, message("note", ["Discarded. Nothing is stored for ", named(speakerId), "."]));
  }
}

function prepare(kind) {
  go("voices");
  capture.cancel();
  say(card);
  clearForm();
  byId("kind").value = kind;
  byId("enrol-options").open = kind !== "customer";
}

export function enrolNew(kind) {
  prepare(kind);
  name.input.focus();
}

export function addSpeechTo(speaker) {
  prepare(speaker.kind);
  name.value = speaker.speaker_id;
  setKnown(speaker, { toAdd: true });
  capture.focus();
}

export function startEnrol() {
  name.input.addEventListener("input", () => setKnown(undefined));
  afterTyping(name.input, lookUpName);
  on("listening", (source) => source === card && (reportedId = null));
  on("erased changed", (speakerId) => {
    if (speakerId !== reportedId) return;
    reportedId = null;
    say(card);
  });
  on("erased", (speakerId) => speakerId === known?.speaker_id && setKnown(undefined));
  on("role", () => {
    setKnown(undefined);
    if (reportedId) say(card);
  });
  showName();
}
