// The card that identifies a voice, or verifies a claimed id while the person talks.

import { flawsOf } from "./advice.js";
import { call, latestOnly } from "./api.js";
import { Capture } from "./capture.js";
import { byId, element, fill, reveal } from "./dom.js";
import { afterTyping, IdField } from "./id-field.js";
import { may } from "./key.js";
import { openCall } from "./live.js";
import { message, say } from "./messages.js";
import { announce, on } from "./news.js";
import { candidateBars, claimBar, scoreTrace } from "./scores.js";
import { spectrum } from "./spectrum.js";
import { timeline } from "./timeline.js";
import { interimVerdict, verdict, watchlistAlert } from "./verdict.js";
import { go } from "./views.js";

const IDENTIFY_SECONDS = 6;
const VERIFY_SECONDS = 15;
const SUGGESTIONS = 8;

const card = byId("recognise");
const claimed = new IdField(byId("claimed"));
const capture = new Capture(card, { multiple: false, begin });
const newSuggestions = latestOnly();
let hasAnswer = false;

function show(banner, ...evidence) {
  // A screen reader reads the banner out whenever it is replaced.
  if (banner?.textContent !== byId("verdict").textContent) fill(byId("verdict"), banner);
  fill(byId("evidence"), evidence);
}

function clear() {
  if (hasAnswer) say(card);
  hasAnswer = false;
  show(null);
}

function showInvitation() {
  clear();
  show(null, element("p", { class: "empty" }, byId("verify").checked
    ? "Record, and the score moves while the person talks."
    : "Speak for about five seconds. Any words will do."));
}

function showAnswer(reply, gender, ...evidence) {
  show(verdict(reply, gender), evidence);
  const flaws = reply.decision === "insufficient_speech" ? [] : flawsOf(reply);
  say(card, watchlistAlert(reply), flaws.map(({ advice }) => message("warn", advice)));
  hasAnswer = true;
  reveal(byId("verdict"));
  announce("tried", reply.speaker_id);
}

function identification() {
  async function send([file], request) {
    const [reply, gender] = await Promise.all([
      call("POST", "identify", { form: { file, with_spectra: may("admin") }, ...request }),
      call("POST", "gender", { form: { file }, signal: request.signal }),
    ]);
    showAnswer(reply, gender, candidateBars(reply), reply.voices.length > 1 && timeline(reply), spectrum(reply));
  }
  return { enoughSeconds: IDENTIFY_SECONDS, send, failed: clear };
}

function verification(speakerId) {
  const events = [];
  const evidence = (reply) => [claimBar(reply), scoreTrace(events), timeline(reply)];
  let live;

  function onEvent(event) {
    events.push(event);
    show(interimVerdict(speakerId, event), evidence(event));
    if (events.length === 1) reveal(byId("verdict"));
  }

  function onBroken() {
    events.length = 0;
    show(interimVerdict(speakerId));
    say(card, message("warn", "The live connection is lost. Keep talking: the answer comes when you stop."));
  }

  async function open(rateHz, controls) {
    live = await openCall(speakerId, rateHz, { ...controls, onEvent, onBroken });
    show(interimVerdict(speakerId));
  }

  async function send([file], request) {
    const final = await live?.finish(request);
    if (final) events.push(final);
    const reply = final ?? await call("POST", "verify", { form: { file, speaker_id: speakerId }, ...request });
    showAnswer(reply, null, evidence(reply));
  }

  return { enoughSeconds: VERIFY_SECONDS, open, hear: ({ frame }) => live.send(frame), send, failed: clear };
}

function begin() {
  clear();
  if (!byId("verify").checked) return identification();
  return claimed.required("Type the id that the person claims first.") && verification(claimed.value);
}

async function suggest() {
  const query = { prefix: claimed.value, kind: "customer", limit: SUGGESTIONS };
  const page = may("admin") && await call("GET", "speakers", { query, signal: newSuggestions() }).catch(() => null);
  fill(byId("customers"), page?.speakers?.map(({ speaker_id: value }) => element("option", { value })));
}

function changeQuestion() {
  capture.cancel();
  byId("claim").hidden = !byId("verify").checked;
  say(card);
  showInvitation();
}

export function verifyAs(speakerId) {
  go("voices");
  byId("verify").checked = true;
  claimed.value = speakerId;
  changeQuestion();
  capture.focus();
  reveal(capture.zone);
}

export function startRecognise() {
  byId("question").addEventListener("change", changeQuestion);
  claimed.input.addEventListener("input", () => hasAnswer && showInvitation());
  afterTyping(claimed.input, suggest);
  on("listening", (source) => (source === card ? clear() : hasAnswer && showInvitation()));
  on("role erased changed", () => {
    fill(byId("customers"));
    if (hasAnswer) showInvitation();
  });
  showInvitation();
}
