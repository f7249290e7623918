// Records the microphone into a file, and hands out its samples and level on the way.

import { MICROPHONE } from "./advice.js";

// Each of these reshapes the voice, differently on every device.
const RAW_AUDIO = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const MONO_SINK = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
const SPEECH_OVER_FLOOR_DB = 12;
const FLOOR_RISE_DB_PER_SECOND = 2;

async function openStream() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the microphone only on HTTPS or localhost. Choose a file instead.");
  }
  return navigator.mediaDevices.getUserMedia({ audio: RAW_AUDIO }).catch(() => {
    throw new Error("The microphone cannot be opened. Allow it for this page, or choose a file.");
  });
}

/** Only a guide while recording: the service's detector gives the true figure afterwards. */
function speechGauge(rateHz) {
  let [floorDb, seconds, speechSeconds] = [0, 0, 0];
  return (frame) => {
    const frameSeconds = frame.length / rateHz;
    const peak = frame.reduce((most, sample) => Math.max(most, Math.abs(sample)), 3);
    const levelDb = 20 * Math.log10(peak / 32767);
    floorDb = Math.min(floorDb + FLOOR_RISE_DB_PER_SECOND * frameSeconds, levelDb);
    seconds += frameSeconds;
    if (levelDb > floorDb + SPEECH_OVER_FLOOR_DB) speechSeconds += frameSeconds;
    return { frame, levelDb, seconds, speechSeconds };
  };
}

/**
 * Resolves to the file once `stopSignal` aborts or the microphone is unplugged.
 * `onOpen` gets the sample rate, and the recording waits for it.
 */
export async function record({ onOpen, onFrame, stopSignal }) {
  const stream = await openStream();
  const context = new AudioContext();
  let frames;
  try {
    await context.audioWorklet.addModule("page/frames.js");
    await onOpen(context.sampleRate);
    stopSignal.throwIfAborted();

    const gauge = speechGauge(context.sampleRate);
    frames = new AudioWorkletNode(context, "frames", MONO_SINK);
    frames.port.onmessage = ({ data }) => onFrame(gauge(data));
    context.createMediaStreamSource(stream).connect(frames);

    const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 96000 });
    const chunks = [];
    recorder.ondataavailable = ({ data }) => chunks.push(data);
    stopSignal.addEventListener("abort", () => recorder.stop());
    recorder.start();
    await new Promise((resolve) => recorder.addEventListener("stop", resolve));
    return new File(chunks, MICROPHONE);
  } finally {
    if (frames) frames.port.onmessage = null;
    for (const track of stream.getTracks()) track.stop();
    context.close();
  }
}
