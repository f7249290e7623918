// Draws when each voice of a recording speaks.

import { element } from "./dom.js";
import { seconds } from "./words.js";

export function timeline({ voices, audio_seconds: audioSeconds = 0 }) {
  if (!voices?.length) return null;
  const length = Math.max(audioSeconds, ...voices.map(({ segments }) => segments.at(-1)?.[1] ?? 0));
  const share = (value) => `${(100 * value) / length}%`;
  const lanes = voices.map(({ segments, speech_seconds: speechSeconds, is_staff: isStaff }, index) => {
    const [style, name] = isStaff ? ["staff", "Staff, set aside"] : index ? ["other", "Another voice"] : ["main", "Main voice"];
    const times = segments.map(([start, end]) => `${seconds(start)} to ${seconds(end)}`).join(", ");
    return element("li", { class: `bar lane ${style}` },
      element("span", {}, name),
      element("span", { class: "score" }, seconds(speechSeconds)),
      element("div", { class: "track", role: "img", "aria-label": `Speaks from ${times}` },
        segments.map(([start, end]) =>
          element("div", { class: "fill", style: { left: share(start), width: share(end - start) } }))));
  });
  return [
    element("h3", {}, "Voices"),
    element("ul", {}, lanes),
    element("div", { class: "axis" }, [0, length / 2, length].map((each) => element("span", {}, seconds(each)))),
  ];
}
