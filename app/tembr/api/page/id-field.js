// A text field that holds a speaker id.

import { message, say } from "./messages.js";

const TYPING_PAUSE_MS = 150;

/** Calls `listener` once the typing pauses. */
export function afterTyping(input, listener) {
  let timer;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(listener, TYPING_PAUSE_MS);
  });
}

export class IdField {
  #given = null;

  constructor(input) {
    this.input = input;
    input.addEventListener("input", () => (this.#given = null));
  }

  /** What is typed is trimmed. What the page put there is not, for " ann" is not "ann". */
  get value() {
    return this.#given ?? this.input.value.trim().normalize("NFC");
  }

  set value(speakerId) {
    this.input.value = this.#given = speakerId;
  }

  /** The id. Without one, the card says `request`. */
  required(request) {
    if (!this.value) {
      say(this.input.closest(".card"), message("warn", request));
      this.input.focus();
    }
    return this.value;
  }
}
