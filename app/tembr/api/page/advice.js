// Plain words for what is wrong with a recording or a request.

import { named } from "./dom.js";
import { wait } from "./words.js";

export const MICROPHONE = "microphone"; // the name of a recording's file

const FLAWS = [
  {
    label: "Noisy",
    advice: "There is much background noise. A quieter place will work better.",
    isIn: ({ quality }) => quality?.snr_db < 15,
  },
  {
    label: "Distorted",
    advice: "The sound is distorted. Move back a little, or turn the microphone down.",
    isIn: ({ quality }) => quality?.clipped_share > 0.01,
  },
  {
    label: "Telephone",
    advice: "This is telephone quality. It works, but more speech helps.",
    isIn: ({ quality }) => quality?.bandwidth_hz < 4500,
  },
  {
    label: "Cut short",
    advice: "The file was cut short, and was used as far as it goes.",
    isIn: ({ truncated }) => truncated,
  },
];

// The service's own details speak to programmers, of fields and settings.
const OF_A_FILE = {
  no_speech: "holds no speech, or only staff's. Check that the level meter moves, and speak closer to the microphone.",
  different_voice: "sounds like another person, or is too short to tell. Nothing was stored.",
  several_voices: "holds more than one voice. Nothing was stored. Record the person alone.",
  ambiguous_channel: "is a call with two sides. Save the speaker's side by itself.",
};
const OF_A_REQUEST = {
  unauthorized: "That key was not accepted.",
  forbidden: "This key may not do that.",
  opted_out: "This id has opted out. Nothing was stored. An admin can lift the opt-out under Speakers.",
  unknown_speaker: "No customer has this id.",
  needs_more_speech: "This speaker has enrolled too little speech to be matched. Add more first.",
  last_recording: "The voiceprint rests on this recording. Add another first, or erase the speaker.",
};

export const flawsOf = (...recordings) => FLAWS.filter(({ isIn }) => recordings.some(isIn));

export function explanation({ code, message, file_name: file, retry_after_seconds: lockSeconds }) {
  if (code === "too_many_attempts") {
    return `Too many attempts have failed, so this speaker is locked${lockSeconds ? ` for ${wait(lockSeconds)}` : ""}. `
      + "An admin can clear the lockout under Speakers.";
  }
  if (code in OF_A_FILE) {
    return [file && file !== MICROPHONE ? ["“", named(file), "” "] : "The recording ", OF_A_FILE[code]];
  }
  return OF_A_REQUEST[code] ?? message;
}
