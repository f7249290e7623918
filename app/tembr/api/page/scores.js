// Draws scores against their threshold: as bars, and over the time of a live call.

import { drawing, element, hint, named } from "./dom.js";
import { percent, score as written } from "./words.js";

// Fixed unless a score leaves it, so that the threshold stands still while the score moves.
const REACH = 12;
const MARGIN = 2;

/** Gives each score its place from 0 to 100. */
function scale(threshold, scores) {
  const low = Math.min(threshold - REACH, ...scores) - MARGIN;
  const high = Math.max(threshold + REACH, ...scores) + MARGIN;
  return (value) => (100 * (value - low)) / (high - low);
}

function bars(title, rows, { threshold, false_accept_rate: rate, decision, speaker_id: speakerId, final }) {
  const place = scale(threshold, rows.map(({ score }) => score));
  const matched = decision === "match" && final !== false && speakerId;
  return [
    element("h3", {}, title),
    element("ul", {}, rows.map(({ speaker_id: id, score }) =>
      element("li", { class: "bar" },
        named(id),
        element("span", { class: "score" }, written(score)),
        element("div", { class: "track" },
          element("div", { class: id === matched ? "fill matched" : "fill", style: { width: `${place(score)}%` } }),
          element("div", { class: "threshold", style: { left: `${place(threshold)}%` } }))))),
    hint(`Dashed: the threshold of ${written(threshold)}, set for ${percent(rate)} false accepts.`),
  ];
}

export const candidateBars = (reply) =>
  reply.candidates.length > 0 && bars("Closest speakers", reply.candidates, reply);

export const claimBar = (reply) => typeof reply.score === "number" && bars("Score", [reply], reply);

export function scoreTrace(events) {
  const scored = events.filter(({ score }) => typeof score === "number");
  if (scored.length < 2) return null;
  const [first, last] = [scored[0], scored.at(-1)];
  const place = scale(last.threshold, scored.flatMap(({ score, threshold }) => [score, threshold]));
  const line = (field) => drawing("polyline", {
    class: field,
    points: scored.map((each) => `${(100 * each.audio_seconds) / last.audio_seconds},${100 - place(each[field])}`).join(" "),
  });
  const label = `The score went from ${written(first.score)} to ${written(last.score)}`;
  return [
    element("h3", {}, "Score over time"),
    drawing("svg", { class: "trace", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      line("threshold"), line("score")),
  ];
}
