// Puts a decision and its reason into words.

import { element, named } from "./dom.js";
import { message } from "./messages.js";
import { isFormer } from "./models.js";
import { seconds } from "./words.js";

const OBJECTIONS = {
  several_voices: "More than one person speaks. Try again with the speaker alone.",
  replayed: "This very recording has been heard before. Ask for fresh speech.",
  watchlist: "The voice is on the watchlist.",
};

const banner = (tone, title, ...lines) =>
  element("div", { class: `verdict ${tone}` },
    element("strong", {}, title), lines.map((line) => line && element("p", {}, line)));

function objection({ reason, candidates, speaker_id: claimed }) {
  if (reason in OBJECTIONS) return OBJECTIONS[reason];
  if (!candidates) return ["The voice is not close enough to ", named(claimed), "."];
  return candidates[0]?.status === "needs_more_speech"
    ? "The closest speaker has enrolled too little speech to be matched."
    : "No enrolled voice is close enough.";
}

/** Of a verification, or of an identification with its `gender`. */
export function verdict(reply, gender) {
  const heard = `${seconds(reply.speech_seconds)} of speech`;
  if (reply.decision === "insufficient_speech") {
    return banner("warn", "Too little speech", `Heard ${heard}. Speak for longer, close to the microphone.`);
  }
  const remarks = [
    gender && gender.gender !== "unknown"
      && `The voice sounds ${gender.gender} (${Math.floor(gender.confidence * 100)}% sure).`,
    isFormer(reply.model) && "The former model answered.",
  ];
  if (reply.decision === "match") {
    return banner("good", named(reply.speaker_id), `${gender ? "Recognised" : "Verified"} from ${heard}.`, ...remarks);
  }
  const tone = reply.reason === "watchlist" || !gender ? "bad" : "warn";
  return banner(tone, gender ? "No match" : "Not verified", objection(reply), ...remarks);
}

/** Never green: a second voice can still overturn a match. */
export function interimVerdict(speakerId, event) {
  const leaning =
    event?.decision === "match" ? "It matches so far. Stop for the verdict."
    : event?.decision === "no_match" ? ["No match so far. ", objection(event)]
    : "Keep talking.";
  return banner("note", ["Listening for ", named(speakerId)], leaning,
    event?.watchlist_hit && "A voice resembles one on the watchlist.");
}

export function watchlistAlert({ watchlist_hit: isHit, watchlist_speaker_id: fraudster }) {
  return isHit && message("bad", ["A voice resembles ", fraudster ? named(fraudster) : "one", " on the watchlist."]);
}
