// Plain words for what is wrong with a recording.

const REFUSALS = {
  no_speech: "holds no speech. Check that the level meter moves, and speak closer to the microphone.",
  different_voice: "sounds like another person. Use a new name for each person.",
  ambiguous_channel: "is a call with two sides. Save the speaker's side by itself.",
};

export function adviceOn({ quality, truncated }) {
  return [
    [quality.snr_db < 15, "There is much background noise. A quieter place will work better."],
    [quality.clipped_share > 0.01, "The sound is distorted. Move back a little, or turn the microphone down."],
    [quality.bandwidth_hz < 4500, "This is telephone quality. It works, but more speech helps."],
    [truncated, "The file was cut short, and was used as far as it goes."],
  ].filter(([applies]) => applies).map(([, text]) => text);
}

export function explained(error) {
  if (!(error.code in REFUSALS)) return error;
  const subject = error.file_name === "microphone" ? "The recording" : `“${error.file_name}”`;
  return new Error(`${subject} ${REFUSALS[error.code]}`);
}
