// What the tab remembers across a reload.

/**
 * @typedef {object} Attachment
 * @property {"image" | "audio"} kind
 * @property {string} name
 * @property {string} [url] a data URL; one that the storage has no room for is gone after a reload
 *
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string} [reasoning] what the model thought first
 * @property {Attachment[]} [attachments]
 * @property {string} [ending] a reply's finish reason, or "stopped" by the user; without one it was interrupted
 * @property {number} [tokens]
 * @property {number} [tokensPerSecond]
 *
 * @typedef {object} Session
 * @property {Message[]} messages
 * @property {string} draft
 * @property {Attachment[]} attachments those of the draft
 * @property {string} system
 * @property {string} temperature
 * @property {string} key the server's API key
 */

// Servers behind one proxy share an origin, but not their chats or keys.
const NAME = `chaski:${location.pathname}`;
/** The characters of files to try to store. Browsers have room for 5 million in all, or for half of that. */
const ROOMS = [5e6, 2e6, 0];

/** @type {Readonly<Session>} */
export let session = load();

/** @returns {Session} */
function load() {
  const blank = { messages: [], draft: "", attachments: [], system: "", temperature: "", key: "" };
  try {
    return { ...blank, ...JSON.parse(sessionStorage.getItem(NAME) ?? "{}") };
  } catch {
    return blank;
  }
}

/** @param {Partial<Session>} changes */
export function save(changes) {
  session = { ...session, ...changes };
  for (const room of ROOMS) {
    try {
      return sessionStorage.setItem(NAME, serialized(room));
    } catch {
      // Storage may be blocked or full, and the chat works without it.
    }
  }
}

/**
 * All of the text, and the newest files that fit in `room`.
 * @param {number} room
 */
function serialized(room) {
  const all = [...session.messages, session].flatMap(({ attachments = [] }) => attachments);
  const tooLarge = new Set();
  for (const attachment of all.reverse()) {
    const size = attachment.url?.length ?? 0;
    if (size <= room) room -= size;
    else tooLarge.add(attachment);
  }
  return JSON.stringify(session, (_, value) => (tooLarge.has(value) ? { ...value, url: undefined } : value));
}
