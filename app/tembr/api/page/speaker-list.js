// Searches, counts and lists the speakers.

import { call, latestOnly, lookUp } from "./api.js";
import { button, byId, element, fill, named } from "./dom.js";
import { enrolNew } from "./enrol.js";
import { afterTyping } from "./id-field.js";
import { may } from "./key.js";
import { reported, say } from "./messages.js";
import { isMigrating } from "./models.js";
import { on } from "./news.js";
import { badgesOf } from "./speaker-badges.js";
import { go, shown } from "./views.js";
import { count, counted, seconds } from "./words.js";

const PAGE_LENGTH = 20;
const ADDITIONS = { customer: "Enrol a customer", staff: "Enrol staff", fraudster: "Add to the watchlist" };
const NOBODY = {
  "": "No one is enrolled yet.",
  customer: "No customer is enrolled yet.",
  staff: "No staff yet. Enrol agents and announcements, and their voices are set aside in calls.",
  fraudster: "The watchlist is empty. A voice on it raises an alert under any id.",
};

const card = byId("people");
const newLoad = latestOnly();
const listed = new Map();
let page = null; // the last that was read, with its filter
let lastView, lastOpened;

const kind = () => byId("kinds").querySelector(":checked").value;
const isShown = () => may("admin") && shown().view === "speakers";
const rowOf = (speakerId) => byId("speaker-list").children[[...listed.keys()].indexOf(speakerId)]?.firstChild;

function row(speaker) {
  const { speaker_id: speakerId, speech_seconds: speechSeconds } = speaker;
  return element("li", {}, button(
    [element("span", {}, named(speakerId), badgesOf(speaker)), " ", element("small", {}, seconds(speechSeconds))],
    () => go("speakers", speakerId),
    { class: "row", "aria-current": speakerId === shown().speakerId }));
}

function summary({ total, filter }) {
  if (total > listed.size) return `${count(listed.size)} of ${counted(total, "speaker")}`;
  if (total) return counted(total, "speaker");
  if (filter.prefix) return "No id starts with that. Capitals count.";
  return filter.unmoved ? "No one is on a former model." : NOBODY[filter.kind];
}

function show() {
  fill(byId("speaker-list"), [...listed.values()].map(row));
  fill(byId("total"), page && summary(page));
  fill(byId("add-speaker"), ADDITIONS[kind() || "customer"]);
  byId("more").hidden = !page?.next_cursor;
  byId("unmoved-choice").hidden = !isMigrating() && !byId("unmoved").checked;
}

async function load(filter, cursor = "") {
  const query = { ...filter, cursor, limit: PAGE_LENGTH };
  page = { ...(await call("GET", "speakers", { query, signal: newLoad() })), filter };
  if (!cursor) listed.clear();
  for (const speaker of page.speakers) listed.set(speaker.speaker_id, speaker);
  show();
  if (cursor) rowOf(page.speakers[0]?.speaker_id)?.focus();
}

function search() {
  say(card);
  if (!isShown()) return;
  reported(card, () => load({ prefix: byId("prefix").value.trim(), kind: kind(), unmoved: byId("unmoved").checked }));
}

async function refresh(speakerId) {
  const speaker = await lookUp(speakerId);
  if (speaker && listed.has(speakerId)) listed.set(speakerId, speaker);
  show();
}

function drop(speakerId) {
  if (!listed.delete(speakerId)) return search();
  page.total -= 1;
  show();
}

/** Opening a speaker and closing them again keeps the list, and the user's place in it. */
function follow({ view, speakerId }) {
  if (view !== lastView) search();
  show();
  if (!speakerId && view === lastView) (rowOf(lastOpened) ?? byId("people-title")).focus();
  [lastView, lastOpened] = [view, speakerId];
}

function showUnmoved() {
  byId("prefix").value = "";
  byId("kinds").querySelector("input").checked = byId("unmoved").checked = true;
  go("speakers");
}

export function startSpeakerList() {
  afterTyping(byId("prefix"), search);
  for (const id of ["kinds", "unmoved"]) byId(id).addEventListener("change", search);
  byId("more").addEventListener("click", () => reported(card, () => load(page.filter, page.next_cursor)));
  byId("add-speaker").addEventListener("click", () => enrolNew(kind() || "customer"));
  on("view", follow);
  on("models", show);
  on("erased", drop);
  on("changed", (speakerId) => isShown() && reported(card, () => refresh(speakerId)));
  on("unmoved-wanted", showUnmoved);
  on("role", () => {
    newLoad();
    listed.clear();
    page = null;
    show();
    search();
  });
}
