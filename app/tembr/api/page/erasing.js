// Erasure and opt-outs.

import { call, pathOf } from "./api.js";
import { byId, named } from "./dom.js";
import { IdField } from "./id-field.js";
import { confirmed, message, reported, say } from "./messages.js";
import { announce } from "./news.js";

export async function erase(speakerId) {
  await call("DELETE", pathOf("speakers", speakerId)).catch((error) => {
    if (error.code !== "unknown_speaker") throw error; // gone already, as was wanted
  });
  announce("erased", speakerId);
}

// These two ask first. They resolve to a message, or to nothing if the user declines.

export async function askToErase(speakerId) {
  const text = ["The voiceprint and history of ", named(speakerId), " are erased for good."];
  if (!(await confirmed("Erase this speaker?", text, "Erase"))) return null;
  await erase(speakerId);
  return message("good", ["Erased ", named(speakerId), "."]);
}

export async function askToOptOut(speakerId) {
  const text = ["Any voiceprint and history of ", named(speakerId), " are erased for good, and the id "
    + "cannot be enrolled until the opt-out is lifted."];
  if (!(await confirmed("Opt this id out?", text, "Opt out"))) return null;
  const { erased } = await call("POST", "opt-outs", { json: { speaker_id: speakerId } });
  announce("erased", speakerId);
  return message("good", [named(speakerId), erased ? " is erased, and has opted out." : " was not enrolled, and has opted out."]);
}

async function lift(speakerId) {
  await call("DELETE", pathOf("opt-outs", speakerId));
  return message("good", [named(speakerId), " can be enrolled again."]);
}

export function startOptOuts() {
  const [card, field] = [byId("opt-outs"), new IdField(byId("barred"))];
  for (const [id, act] of [["bar", askToOptOut], ["lift", lift]]) {
    byId(id).addEventListener("click", () => {
      const speakerId = field.required("Type an id first.");
      if (speakerId) reported(card, async () => say(card, await act(speakerId)));
    });
  }
}
