// How numbers, times and the service's terms are written.

const LANGUAGE = "en-GB";

export const KINDS = { customer: "Customer", staff: "Staff", fraudster: "Watchlist" };

export const count = (number) => number.toLocaleString(LANGUAGE);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
// Rounded down, so that 2.96 s does not read as the 3 s that are needed.
export const seconds = (value) => `${count(Math.floor(value * 10 + 1e-6) / 10)}\u00a0s`;
export const percent = (share) => `${Number((share * 100).toPrecision(2))}%`;
export const score = (value) => value.toFixed(1).replace("-", "−");

export const moment = (text) =>
  new Date(text).toLocaleString(LANGUAGE, { dateStyle: "medium", timeStyle: "medium" });

/** For a code that the page has no words of its own for. */
export const spelt = (code) => code.replace(/[_-]/g, " ").replace(/^./, (first) => first.toUpperCase());

export function wait(totalSeconds) {
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, length] = units.find(([, each]) => totalSeconds >= 2 * each) ?? ["second", 1];
  return counted(Math.ceil(totalSeconds / length), unit);
}
