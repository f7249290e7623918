// Draws a recording's mean spectrum over those of the closest speakers.

import { drawing, element, named } from "./dom.js";

const CHART = { width: 540, height: 170, bottom: 22 };
const TICKS_HZ = [100, 200, 500, 1000, 2000];

export function spectrum({ spectra, candidates: speakers }) {
  if (!spectra) return null;
  const { frequencies_hz: hz, probe, candidates } = spectra;
  const levels = [probe, ...candidates].flat();
  const [low, high] = [Math.min(...levels) - 1, Math.max(...levels) + 1];
  const floor = CHART.height - CHART.bottom;
  const x = (value) => (CHART.width * Math.log(value / hz[0])) / Math.log(hz.at(-1) / hz[0]);
  const y = (level) => (floor * (high - level)) / (high - low);
  const curve = (values, style) =>
    drawing("polyline", { class: style, points: values.map((level, i) => `${x(hz[i])},${y(level)}`).join(" ") });
  const grid = TICKS_HZ.map((tick) => [
    drawing("line", { x1: x(tick), x2: x(tick), y1: 0, y2: floor }),
    drawing("text", { x: x(tick), y: CHART.height - 3, "text-anchor": "middle" }, `${tick} Hz`),
  ]);
  const label = "This recording's spectrum over those of the closest speakers";
  return [
    element("h3", {}, "Spectrum"),
    drawing("svg", { class: "spectrum", viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": label },
      grid, candidates.map((values, i) => curve(values, `series-${i}`)), curve(probe, "probe")),
    element("div", { class: "legend" },
      element("span", { class: "probe" }, "This recording"),
      candidates.map((_, i) => element("span", { class: `series-${i}` }, named(speakers[i].speaker_id)))),
  ];
}
