// What the tab remembers across a reload.

/**
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string} [ending] a reply's finish reason, or "stopped" by the user; without one it was interrupted
 * @property {number} [tokens]
 * @property {number} [tokensPerSecond]
 *
 * @typedef {{ messages: Message[], draft: string, system: string, temperature: string, key: string }} Session
 */

// Servers behind one proxy share an origin, but not their chats or keys.
const NAME = `chaski:${location.pathname}`;

/** @returns {Session} */
export function load() {
  const blank = { messages: [], draft: "", system: "", temperature: "", key: "" };
  try {
    return { ...blank, ...JSON.parse(sessionStorage.getItem(NAME) ?? "{}") };
  } catch {
    return blank;
  }
}

/** @param {Session} session */
export function save(session) {
  try {
    sessionStorage.setItem(NAME, JSON.stringify(session));
  } catch {
    // Storage may be blocked or full, and the chat works without it.
  }
}
