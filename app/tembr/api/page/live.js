// Streams the microphone to a live call that verifies one speaker.

import { call, pathOf } from "./api.js";

/** `onEvent` hears each event before the final one, and `onBroken` a stream that ends without one. */
export async function openCall(speakerId, rateHz, { signal, stop, onEvent, onBroken }) {
  const json = { purpose: "verify", speaker_id: speakerId, encoding: "s16le", sample_rate: rateHz };
  const session = await call("POST", "sessions", { json, signal });
  // Relative to the page, like every other path, since a proxy may serve it under a prefix.
  const address = new URL(`.${session.stream_path}`, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  const socket = new WebSocket(address);
  const waiting = [];
  let final = null;

  function send(...messages) {
    if (socket.readyState <= WebSocket.OPEN) waiting.push(...messages);
    if (socket.readyState === WebSocket.OPEN) for (const each of waiting.splice(0)) socket.send(each);
  }

  const ended = new Promise((resolve) => {
    socket.addEventListener("open", () => send());
    socket.addEventListener("message", ({ data }) => {
      const event = JSON.parse(data);
      if (!event.final) return onEvent(event);
      final = event;
      stop();
      resolve();
    });
    socket.addEventListener("close", () => {
      if (!final && !signal.aborted) onBroken();
      resolve();
    });
    signal.addEventListener("abort", () => {
      socket.close();
      resolve();
    });
  });

  /** The service judges a broken call on what it heard, and would take that audio again for a replay. */
  async function verdictOfBrokenCall(request) {
    const latest = await call("GET", pathOf("sessions", session.session_id), request).catch((error) => {
      if (error.status !== 404) throw error;
    });
    return latest?.final && ["match", "no_match"].includes(latest.decision) ? latest : null;
  }

  /** The final event, or null if the call came to no verdict. An upload then gets one, or the refusal. */
  async function finish(request) {
    send(JSON.stringify({ event: "stop" }));
    await ended;
    if (final?.error) return null;
    return final ?? verdictOfBrokenCall({ signal: request.signal });
  }

  return { send, finish };
}
