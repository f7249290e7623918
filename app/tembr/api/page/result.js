// Draws an identification: the decision, the candidates against the threshold, and the spectra.

import { drawing, element, named } from "./dom.js";

const CHART = { width: 540, height: 190, bottom: 22 };
const TICKS_HZ = [100, 200, 500, 1000, 2000];

function genderText({ gender, confidence }) {
  if (gender === "unknown") return "";
  return `The voice sounds ${gender} (${Math.floor(confidence * 100)}% sure).`;
}

function verdict(reply, gender) {
  const best = reply.candidates[0];
  const heard = `${reply.speech_seconds.toFixed(1)} s of speech.`;
  let [tone, title, detail] = ["warn", "No match", `No enrolled voice is close enough. ${heard}`];
  if (reply.decision === "match") {
    [tone, title, detail] = ["good", named(reply.speaker_id), `Recognised from ${heard}`];
  } else if (reply.decision === "insufficient_speech") {
    [title, detail] = ["Too little speech", "Speak for a few seconds, close to the microphone."];
  } else if (best?.status === "needs_more_speech") {
    detail = "The closest speaker has enrolled too little speech to be matched.";
  }
  return element("div", { class: `verdict ${tone}` },
    element("strong", {}, title), element("p", {}, detail), element("p", {}, genderText(gender)));
}

function bars({ candidates, threshold, speaker_id: matched, false_accept_rate: rate }) {
  const values = [threshold, ...candidates.map(({ score }) => score)];
  const [low, high] = [Math.min(...values) - 3, Math.max(...values) + 1];
  const place = (value) => `${(100 * (value - low)) / (high - low)}%`;
  const rows = candidates.map(({ speaker_id: speakerId, score }) => {
    const fill = element("div", { class: speakerId === matched ? "fill matched" : "fill" });
    const line = element("div", { class: "threshold" });
    fill.style.width = place(score);
    line.style.left = place(threshold);
    return element("li", { class: "bar" },
      named(speakerId, { title: speakerId }),
      element("div", { class: "track" }, fill, line),
      element("span", { class: "score" }, score.toFixed(1)));
  });
  const percent = Number((rate * 100).toPrecision(3));
  return [
    element("h3", {}, "Closest speakers"),
    element("ul", {}, ...rows),
    element("p", { class: "hint" },
      `Dashed: the threshold of ${threshold.toFixed(1)}, set for ${percent}% false accepts.`),
  ];
}

function spectra({ spectra: { frequencies_hz: hz, probe, candidates }, candidates: speakers }) {
  const levels = [probe, ...candidates].flat();
  const [low, high] = [Math.min(...levels) - 1, Math.max(...levels) + 1];
  const floor = CHART.height - CHART.bottom;
  const x = (value) => (CHART.width * Math.log(value / hz[0])) / Math.log(hz.at(-1) / hz[0]);
  const y = (level) => (floor * (high - level)) / (high - low);
  const curve = (values, style) =>
    drawing("polyline", { class: style, points: values.map((level, i) => `${x(hz[i])},${y(level)}`).join(" ") });
  const grid = TICKS_HZ.flatMap((tick) => [
    drawing("line", { x1: x(tick), x2: x(tick), y1: 0, y2: floor }),
    drawing("text", { x: x(tick), y: CHART.height - 5, "text-anchor": "middle" }, `${tick} Hz`),
  ]);
  const label = "This recording's spectrum over those of the closest speakers";
  return [
    element("h3", {}, "Spectrum"),
    drawing("svg", { class: "spectrum", viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": label },
      ...grid, ...candidates.map((values, i) => curve(values, `series-${i}`)), curve(probe, "probe")),
    element("div", { class: "legend" },
      named("This recording", { class: "probe" }),
      ...candidates.map((_, i) => named(speakers[i].speaker_id, { class: `series-${i}` }))),
  ];
}

export function result(reply, gender) {
  return [
    verdict(reply, gender),
    ...(reply.candidates.length ? bars(reply) : []),
    ...(reply.spectra ? spectra(reply) : []),
  ];
}
