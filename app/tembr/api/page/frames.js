// An audio worklet that posts the microphone's samples as 16-bit frames of 50 ms.

const FRAME_LENGTH = Math.round(sampleRate / 20);

registerProcessor("frames", class extends AudioWorkletProcessor {
  frame = new Int16Array(FRAME_LENGTH);
  length = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.frame[this.length++] = Math.round(32767 * Math.min(Math.max(sample, -1), 1));
      if (this.length === FRAME_LENGTH) {
        this.port.postMessage(this.frame);
        this.length = 0;
      }
    }
    return true;
  }
});
