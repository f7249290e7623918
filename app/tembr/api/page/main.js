// Joins the cards of the page to the service.

import { adviceOn, explained } from "./advice.js";
import { askForKey, call, speakerPath } from "./api.js";
import { capture } from "./capture.js";
import { byId, confirmed, element, named, say } from "./dom.js";
import { result } from "./result.js";

const NEEDED_SECONDS = 3;
const ADVISED_SECONDS = 20;
const PROBE_SECONDS = 6;

const listed = new Map();
let nextCursor = null;
let isAdmin = false;

const typedName = () => byId("name").value.trim().normalize("NFC");
const storedSeconds = () => listed.get(typedName())?.speech_seconds ?? 0;
const warnings = (recordings) => [...new Set(recordings.flatMap(adviceOn))].map((text) => ["warn", text]);

function showProgress(seconds = storedSeconds()) {
  byId("speech").value = seconds;
  const goal =
    seconds < NEEDED_SECONDS ? `${NEEDED_SECONDS} s are needed, and ${ADVISED_SECONDS} s are best.`
    : seconds < ADVISED_SECONDS ? `That is enough, and ${ADVISED_SECONDS} s are best.`
    : "That is plenty.";
  byId("speech-text").textContent = `${Math.floor(seconds)} s of speech. ${goal}`;
}

function speakerRow({ speaker_id: speakerId, speech_seconds: seconds, status }) {
  const remove = element("button", { class: "quiet", "aria-label": `Delete ${speakerId}` }, "Delete");
  remove.addEventListener("click", () => erase(speakerId));
  const note = `${Math.floor(seconds)} s of speech${status === "enrolled" ? "" : ", needs more"}`;
  return element("li", {}, element("div", {}, named(speakerId), element("p", { class: "hint" }, note)), remove);
}

function showSpeakers() {
  const nobody = isAdmin ? "No one is enrolled yet." : "Listing speakers takes an admin key.";
  const rows = listed.size ? [...listed.values()].map(speakerRow) : [element("li", { class: "hint" }, nobody)];
  byId("speakers").replaceChildren(...rows);
  byId("more").hidden = !nextCursor;
  showProgress();
}

async function loadSpeakers(cursor = "") {
  try {
    const page = await call("GET", `speakers?limit=20&cursor=${cursor}`);
    for (const speaker of page.speakers) listed.set(speaker.speaker_id, speaker);
    [nextCursor, isAdmin] = [page.next_cursor, true];
  } catch (error) {
    [nextCursor, isAdmin] = [null, false];
    if (error.code !== "forbidden") throw error;
  } finally {
    showSpeakers();
  }
}

async function loadModels() {
  const { models } = await call("GET", "models");
  byId("models").replaceChildren(...models.map(({ file, size_bytes: bytes, fingerprint }) =>
    element("li", {}, file, element("span", { class: "hint" }, `${Math.ceil(bytes / 1024)} kB · ${fingerprint.slice(0, 8)}`))));
}

const reported = (work) => work.catch((error) => say(byId("people"), ["bad", error.message]));

async function erase(speakerId) {
  byId("delete-name").textContent = speakerId;
  if (!(await confirmed(byId("delete-dialog")))) return;
  await reported(call("DELETE", speakerPath(speakerId)).then(() => {
    listed.delete(speakerId);
    showSpeakers();
    byId("result").replaceChildren();
    say(byId("people"), ["good", "Deleted ", named(speakerId), "."]);
    byId("people-title").focus();
  }));
}

function hasName() {
  if (typedName()) return true;
  say(byId("enrol"), ["warn", "Type a name first."]);
  byId("name").focus();
  return false;
}

async function enrol(files) {
  try {
    const speaker = await call("POST", "enroll", { speaker_id: typedName(), mode: "add", files });
    listed.set(speaker.speaker_id, speaker);
    const outcome = speaker.status === "enrolled"
      ? ["good", named(speaker.speaker_id), " is enrolled. Add another person, or try step 2."]
      : ["warn", named(speaker.speaker_id), ` needs ${Math.ceil(speaker.needed_seconds)} s more speech. Record again.`];
    say(byId("enrol"), outcome, ...warnings(speaker.recordings.filter((each) => each.file_index !== null)));
  } catch (error) {
    throw explained(error);
  } finally {
    showSpeakers();
  }
}

async function recognise([file]) {
  byId("result").replaceChildren();
  const [reply, gender] = await Promise.all([
    call("POST", "identify", { file, with_spectra: isAdmin }),
    call("POST", "gender", { file }),
  ]).catch((error) => {
    throw explained(error);
  });
  byId("result").replaceChildren(...result(reply, gender));
  if (reply.decision !== "insufficient_speech") say(byId("recognise"), ...warnings([reply]));
}

function start() {
  listed.clear();
  say(byId("people"));
  byId("result").replaceChildren(element("p", { class: "empty" }, "The result appears here."));
  reported(loadSpeakers().then(loadModels));
}

capture(byId("enrol"), {
  multiple: true,
  enoughSeconds: ADVISED_SECONDS,
  ready: hasName,
  onSpeech: (seconds) => showProgress(storedSeconds() + seconds),
  onFiles: enrol,
});
capture(byId("recognise"), { multiple: false, enoughSeconds: PROBE_SECONDS, onFiles: recognise });
byId("name").addEventListener("input", () => showProgress());
byId("more").addEventListener("click", () => reported(loadSpeakers(nextCursor)));
byId("about").addEventListener("toggle", () => byId("about").open && reported(loadModels()));
byId("change-key").addEventListener("click", async () => (await askForKey()) && start());
start();
