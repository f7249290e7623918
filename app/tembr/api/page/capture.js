// A record button, a level meter and a drop zone. They end in files, which are kept until sent.

import { explanation } from "./advice.js";
import { button, byId, fill, named, reveal } from "./dom.js";
import { message, say } from "./messages.js";
import { record } from "./microphone.js";
import { announce, on } from "./news.js";

const METER_RANGE_DB = 60;
const CLIPPING_DB = -0.5;
const STATES = { idle: "or drop it here", opening: "Opening the microphone…", recording: "", sending: "Sending…" };

// A request that is sent again under its id gets its first answer, and is not taken for a replay.
const newRequestId = () => `page-${crypto.getRandomValues(new BigUint64Array(2)).join("")}`;

/**
 * `begin()` reads the card's fields as a recording starts or files are given. It returns a job,
 * or nothing if a field is missing. A job has:
 *
 *   send(files, {signal, requestId})   sends them, and shows the answer
 *   enoughSeconds                      of speech, after which the recording stops
 *   open?(rateHz, {signal, stop})      is awaited before the recording starts
 *   hear?({frame, speechSeconds})      is called for each frame
 *   failed?()                          is called if it fails or is cancelled
 */
export class Capture {
  #state = "idle";
  #cancelling = new AbortController();
  #stopping = new AbortController();

  constructor(card, { multiple, begin }) {
    Object.assign(this, { card, multiple, begin, zone: card.querySelector(".capture") });
    this.zone.append(byId("capture").content.cloneNode(true));
    const picker = Object.assign(this.#part("input"), { multiple });
    picker.addEventListener("change", () => {
      this.#take([...picker.files]);
      picker.value = "";
    });
    this.#part(".record").addEventListener("click", () => this.#toggle());
    this.#part(".cancel").addEventListener("click", () => this.cancel());
    card.addEventListener("keydown", ({ key }) => key === "Escape" && this.cancel());
    for (const type of ["dragover", "dragleave", "drop"]) {
      card.addEventListener(type, ({ dataTransfer }) => {
        card.classList.toggle("dragging", type === "dragover");
        if (type === "drop" && this.zone.offsetParent) this.#take([...dataTransfer.files]);
      });
    }
    // The microphone is never open out of sight.
    on("view role", () => this.#state !== "sending" && !this.zone.offsetParent && this.cancel());
  }

  get isBusy() {
    return this.#state !== "idle";
  }

  cancel() {
    this.#cancelling.abort();
    this.#stopping.abort();
  }

  focus() {
    this.#part(".record").focus({ preventScroll: true });
  }

  /** A button for one of the card's messages. Those vanish when used, so it hands on the focus. */
  action(label, onClick, attributes) {
    return button(label, () => {
      this.focus();
      onClick();
    }, attributes);
  }

  discardAction() {
    return this.action("Discard", () => say(this.card));
  }

  /** Sends the files, or else records one first. */
  async run(job, files, requestId = newRequestId()) {
    if (!job || this.isBusy) return;
    this.#cancelling = new AbortController();
    const { signal } = this.#cancelling;
    say(this.card);
    announce("listening", this.card);
    try {
      files ??= [await this.#record(job, signal)];
      signal.throwIfAborted();
      this.#show("sending");
      await job.send(files, { signal, requestId });
    } catch (error) {
      job.failed?.();
      say(this.card, this.#failure(error, files && (() => this.run(job, files, requestId))));
    } finally {
      this.#cancelling.abort(); // ends whatever the job left open
      if (document.activeElement === this.#part(".cancel")) this.focus();
      this.#show("idle");
    }
  }

  #failure(error, sendAgain) {
    if (error.name === "AbortError") {
      return message("note", this.#state === "sending"
        ? "Cancelled. What had reached the service may still have been used."
        : "Cancelled. The recording was discarded.");
    }
    if (!error.mayPass || !sendAgain) return message("bad", explanation(error));
    return message("bad", [explanation(error), " The recording is kept here."],
      this.action("Send again", sendAgain), this.discardAction());
  }

  #part(selector) {
    return this.zone.querySelector(selector);
  }

  #show(state) {
    this.#state = this.zone.dataset.state = state;
    fill(this.#part(".state"), STATES[state]);
    fill(this.#part(".record"), state === "recording" ? "Stop" : "Record");
    // Not `disabled`, which would drop the keyboard's focus.
    this.#part(".record").ariaDisabled = state === "opening" || state === "sending";
    this.#part(".choose").hidden = this.isBusy;
    this.#part(".cancel").hidden = !this.isBusy;
    this.#showLevel(-Infinity);
  }

  #showLevel(levelDb) {
    const meter = this.#part(".level");
    const percent = Math.round(100 * Math.min(Math.max(1 + levelDb / METER_RANGE_DB, 0), 1));
    meter.firstChild.style.width = `${percent}%`;
    meter.ariaValueNow = percent;
    meter.classList.toggle("clipping", levelDb > CLIPPING_DB);
  }

  #toggle() {
    if (this.#state === "recording") this.#stopping.abort();
    else if (!this.isBusy) this.#start();
  }

  #take(files) {
    if (!files.length) return;
    if (this.isBusy || (files.length > 1 && !this.multiple)) {
      const cause = this.isBusy ? "Another recording was under way." : "Give one file at a time.";
      const names = files.map(({ name }, index) => [index > 0 && ", ", "“", named(name), "”"]);
      // Apart from the card's messages, which the answer under way is about to replace.
      this.#part(".unsent").append(message("warn", ["Not sent: ", names, ". ", cause]));
      if (!this.isBusy) announce("listening", this.card);
      reveal(this.#part(".unsent"));
    } else {
      this.#start(files);
    }
  }

  #start(files) {
    fill(this.#part(".unsent"));
    this.run(this.begin(), files);
  }

  #record(job, signal) {
    const stopping = (this.#stopping = new AbortController());
    const stop = () => stopping.abort();
    this.#show("opening");
    return record({
      stopSignal: stopping.signal,
      onOpen: async (rateHz) => {
        signal.throwIfAborted();
        await job.open?.(rateHz, { signal, stop });
        this.#show("recording");
      },
      onFrame: (heard) => {
        this.#showLevel(heard.levelDb);
        fill(this.#part(".state"), `Recording, ${Math.floor(heard.seconds)} s`);
        job.hear?.(heard);
        if (heard.speechSeconds >= job.enoughSeconds || heard.seconds >= 3 * job.enoughSeconds) stop();
      },
    });
  }
}
