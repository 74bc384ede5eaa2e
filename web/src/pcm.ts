// Samples from -1 to 1, and the base64 of 16-bit PCM in which realtime events carry them.

export function encodeRealtimeAudio(samples: Float32Array): string {
  const pcm = Int16Array.from(samples, (sample) => Math.min(Math.max(sample, -1), 1) * 0x7fff);
  return btoa(Array.from(new Uint8Array(pcm.buffer), (byte) => String.fromCharCode(byte)).join(""));
}

export function decodeRealtimeAudio(delta: string): Float32Array {
  const { buffer, length } = Uint8Array.from(atob(delta), (character) => character.charCodeAt(0));
  return Float32Array.from(new Int16Array(buffer, 0, Math.floor(length / 2)), (value) => value / 0x8000);
}
