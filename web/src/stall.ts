// Notices a server that has gone silent.

const STALL_SECONDS = 30;

/** Settles as `step` does. If that takes too long, `giveUp` gets the cause, and must make it settle. */
export async function watchForStall<T>(step: Promise<T>, giveUp: (cause: string) => void): Promise<T> {
  const timer = setTimeout(() => giveUp(`the server sent nothing for ${STALL_SECONDS} seconds`), STALL_SECONDS * 1000);
  try {
    return await step;
  } finally {
    clearTimeout(timer);
  }
}
