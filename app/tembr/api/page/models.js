// Says which model answers, how accurate it is, and how far a migration has come.

import { call, latestOnly } from "./api.js";
import { badge, button, byId, element, facts, fill, hint, table } from "./dom.js";
import { may } from "./key.js";
import { reported, say } from "./messages.js";
import { announce, on } from "./news.js";
import { go } from "./views.js";
import { count, counted, percent, spelt } from "./words.js";

const newLoad = latestOnly();
let models = [];

const voiceprintModels = () => models.filter(({ speakers }) => speakers !== null);
const find = (fingerprint) => models.find((model) => model.fingerprint === fingerprint);
const shortened = (fingerprint) => element("code", {}, fingerprint.slice(0, 12));
const size = (bytes) => `${count(Math.ceil(bytes / 1000))}\u00a0kB`;
const card = (...content) => element("section", { class: "card" }, content);

export const isFormer = (fingerprint) => Boolean(find(fingerprint)?.is_former);
export const isMigrating = () => models.some((model) => model.is_former);
export const modelName = (fingerprint) => find(fingerprint)?.title ?? shortened(fingerprint);

function accuracyInALine({ measured }) {
  const { clean, phone } = measured.conditions ?? {};
  if (!clean) return "No error rates are stored with this model.";
  const byPhone = phone ? `, and ${percent(phone.eer)} by telephone` : "";
  return `Its equal error rate on ${measured.on} is ${percent(clean.eer)}${byPhone}.`;
}

function migration() {
  const total = voiceprintModels().reduce((sum, { speakers }) => sum + speakers, 0);
  const moved = voiceprintModels()[0].speakers;
  return [
    element("progress", { max: total, value: moved, "aria-label": "Speakers on the new model" }),
    hint(`${count(moved)} of ${counted(total, "speaker")} are on the new model.`),
  ];
}

function accuracyTable({ conditions, on: source, speakers, false_accept_rate: rate }) {
  const fields = ["eer", "verify_false_reject", "verify_false_accept"];
  const rows = Object.entries(conditions).map(([name, rates]) =>
    [spelt(name), ...fields.map((field) => (field in rates ? percent(rates[field]) : "–"))]);
  return [
    table(["Condition", "Equal error rate", "False rejects", "False accepts"], rows),
    hint(`Measured on ${source}`, speakers && `, ${counted(speakers, "speaker")}`,
      rate && `, with the threshold set for ${percent(rate)} false accepts`, ". Your own callers and lines will differ."),
  ];
}

function voiceprintCard(model) {
  return card(
    element("h2", {}, model.title, " ", model.is_former ? badge("warn", "Former") : badge("good", "Answers")),
    facts(["Speakers", count(model.speakers)], ["Fingerprint", shortened(model.fingerprint)], ["Size", size(model.size_bytes)]),
    model.measured.conditions ? accuracyTable(model.measured) : hint(accuracyInALine(model)));
}

function migrationCard() {
  return card(element("h2", {}, "Migration"), migration(),
    hint("The others are judged by their former model until they move: by their ordinary logins, or when speech is added."),
    may("admin") && button("Show who has not moved", () => announce("unmoved-wanted")));
}

function show() {
  const [answering] = voiceprintModels();
  const others = models.filter(({ speakers }) => speakers === null);
  byId("answering").hidden = !answering;
  fill(byId("answering"), answering && [
    element("div", { class: "heading" }, element("h2", {}, "Model"), button("Details", () => go("models"))),
    element("p", {}, element("strong", {}, answering.title)),
    hint(accuracyInALine(answering)),
    isMigrating() && migration(),
  ]);
  fill(byId("model-cards"), answering && [
    isMigrating() && migrationCard(),
    voiceprintModels().map(voiceprintCard),
    card(element("h2", {}, "Other models"),
      table(["Model", "Fingerprint", "Size"],
        others.map((model) => [spelt(model.name), shortened(model.fingerprint), size(model.size_bytes)]))),
  ]);
}

async function load() {
  if (!may("query")) return;
  const loaded = (await call("GET", "models", { signal: newLoad() })).models;
  say(byId("service"));
  // Drawing the same again would take the focus from a button.
  if (JSON.stringify(loaded) === JSON.stringify(models)) return;
  models = loaded;
  show();
  announce("models");
}

export function startModels() {
  const reload = () => reported(byId("service"), load);
  on("role", show);
  on("role view", reload);
  on("changed erased tried", () => isMigrating() && reload());
}
