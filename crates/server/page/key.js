// The server's API key, and the dialog that asks for it.

import { byId } from "./dom.js";
import { save, session } from "./session.js";

const field = byId("key", HTMLInputElement);
const help = byId("key-help", HTMLElement);
const unlock = byId("unlock", HTMLDialogElement);

/** Asks for another key, and says whether one was given. */
export async function askForKey() {
  help.textContent = session.key
    ? "That key was not accepted."
    : "It is the one that the server was given with --api-key.";
  field.value = unlock.returnValue = "";
  unlock.showModal();
  await new Promise((closed) => unlock.addEventListener("close", closed, { once: true }));
  if (unlock.returnValue) save({ key: field.value.trim() });
  return Boolean(unlock.returnValue);
}
