// Talking to the server, which may be stopped or suspended at any moment.

const TIMEOUT = 2500; // milliseconds; an answer takes about ten
export const RETRY = 1500;

// The server answered, and said no. Any other error means that it did not answer.
export class Refusal extends Error {}

export async function call(path, method = "GET") {
  let response, body;
  try {
    response = await fetch(path, { method, signal: AbortSignal.timeout(TIMEOUT) });
    body = await response.json();
  } catch {
    throw new Error("The advisor is not answering. Trying again… If it has stopped, run dota-draft serve. Your board is kept.");
  }
  if (!response.ok) throw new Refusal(body.error);
  return body;
}

export async function callUntilAnswered(path, onError) {
  for (;;) {
    try {
      return await call(path);
    } catch (error) {
      onError(error);
      await new Promise((wake) => setTimeout(wake, RETRY));
    }
  }
}
