// A record button, a level meter and a drop zone, which all end in a list of files.

import { byId, say } from "./dom.js";

// Each of these reshapes the voice, differently on every device.
const RAW_AUDIO = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const TICK_MS = 50;
const METER_RANGE_DB = 60;
const SPEECH_OVER_FLOOR_DB = 12;

async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the microphone only on HTTPS or localhost. Choose a file instead.");
  }
  return navigator.mediaDevices.getUserMedia({ audio: RAW_AUDIO }).catch(() => {
    throw new Error("The microphone cannot be opened. Allow it for this page, or choose a file.");
  });
}

/** Starts recording. `onTick` hears the level; `finished` resolves to the file after `stop`. */
async function record(onTick) {
  const stream = await openMicrophone();
  const context = new AudioContext();
  const analyser = new AnalyserNode(context);
  context.createMediaStreamSource(stream).connect(analyser);
  const samples = new Float32Array(analyser.fftSize);
  const started = performance.now();
  let floorDb = 0;
  let speechSeconds = 0;
  const timer = setInterval(() => {
    analyser.getFloatTimeDomainData(samples);
    const peak = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 1e-4);
    const levelDb = 20 * Math.log10(peak);
    // Only a guide while recording: the service's detector gives the true figure afterwards.
    floorDb = Math.min(floorDb + 0.1, levelDb);
    if (levelDb > floorDb + SPEECH_OVER_FLOOR_DB) speechSeconds += TICK_MS / 1000;
    onTick({ levelDb, speechSeconds, seconds: (performance.now() - started) / 1000 });
  }, TICK_MS);

  const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 96000 });
  const chunks = [];
  recorder.ondataavailable = (event) => chunks.push(event.data);
  const finished = new Promise((resolve) => {
    recorder.onstop = () => {
      clearInterval(timer);
      for (const track of stream.getTracks()) track.stop();
      context.close();
      resolve(new File(chunks, "microphone"));
    };
  });
  recorder.start();
  return { finished, stop: () => recorder.stop() };
}

export function capture(card, { multiple, enoughSeconds, ready, onSpeech, onFiles }) {
  const zone = card.querySelector(".capture");
  zone.append(byId("capture").content.cloneNode(true));
  const [button, picker, meter] = [".record", "input", ".level"].map((part) => zone.querySelector(part));
  picker.multiple = multiple;
  let recording = null;
  let busy = false;

  function showLevel(levelDb) {
    const percent = Math.round(100 * Math.min(Math.max(1 + levelDb / METER_RANGE_DB, 0), 1));
    meter.firstChild.style.width = `${percent}%`;
    meter.setAttribute("aria-valuenow", percent);
    meter.classList.toggle("clipping", levelDb > -0.5);
  }

  async function fromMicrophone() {
    recording = await record(({ levelDb, speechSeconds, seconds }) => {
      showLevel(levelDb);
      button.textContent = `Stop ${Math.floor(seconds)} s`;
      onSpeech?.(speechSeconds);
      if (speechSeconds >= enoughSeconds || seconds >= 3 * enoughSeconds) recording.stop();
    });
    zone.classList.add("recording");
    const file = await recording.finished;
    recording = null;
    zone.classList.remove("recording");
    button.textContent = "Record";
    showLevel(-Infinity);
    return [file];
  }

  async function handle(getFiles) {
    if (busy || ready?.() === false) return;
    busy = true;
    say(card);
    try {
      const files = await getFiles();
      if (files.length > 1 && !multiple) throw new Error("Give one file at a time.");
      zone.setAttribute("aria-busy", true);
      if (files.length) await onFiles(files);
    } catch (error) {
      say(card, ["bad", error.message]);
    } finally {
      busy = false;
      zone.setAttribute("aria-busy", false);
    }
  }

  button.addEventListener("click", () => (recording ? recording.stop() : handle(fromMicrophone)));
  picker.addEventListener("change", () => {
    handle(() => [...picker.files]);
    picker.value = "";
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    card.addEventListener(type, (event) => {
      event.preventDefault();
      card.classList.toggle("dragging", type === "dragover");
      if (type === "drop") handle(() => [...event.dataTransfer.files]);
    });
  }
}
