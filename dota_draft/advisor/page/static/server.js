// Talking to the server, which may be stopped or suspended at any moment.

import { keepingMessages, say } from "./dom.js";

const TIMEOUT = 2500; // milliseconds; an answer takes about ten
export const RETRY = 1500;

export class Refusal extends Error {} // the server answered, and said no
export class Silence extends Error {} // it did not answer

export async function call(path, method = "GET") {
  let response, body;
  try {
    response = await fetch(path, { method, signal: AbortSignal.timeout(TIMEOUT) });
    body = await response.json();
  } catch {
    throw new Silence("The advisor is not answering. Trying again… If it has stopped, run dota-draft serve. Your board is kept.");
  }
  if (!response.ok) throw new Refusal(body.error);
  return body;
}

// The server reads all typed heroes, as it does for the command line. It gives a reading of each one between commas:
// its `text`, the ids that fit `best`, any `others`, a `position`, and the `problem` unless it names exactly one hero.
export const readHeroes = (text) => call(`api/heroes?${new URLSearchParams({ text })}`);

export async function untilAnswered(request, onError) {
  for (;;) {
    try {
      return await request();
    } catch (error) {
      onError(error);
      await new Promise((wake) => setTimeout(wake, RETRY));
    }
  }
}

// Input that needs the server: typed names and stars. It waits here, in order, until the server has answered it.
export class Outbox {
  waiting = []; // each has a `label` for the player, a `request`, and what is `done` with its answer

  // Throws if the server is silent, and keeps what is unsent.
  async send() {
    while (this.waiting.length) {
      const [first] = this.waiting;
      const answer = await first.request().catch((error) => error);
      if (answer instanceof Silence) throw answer;
      if (first !== this.waiting[0]) continue; // withdrawn meanwhile
      this.waiting.shift();
      keepingMessages(() => (answer instanceof Refusal ? say(`Lost: ${first.label}. ${answer.message}`) : first.done(answer)));
    }
  }

  // Takes back the last typed name, if one is waiting. Stars belong to no draft, and stay.
  withdraw() {
    const last = this.waiting.findLastIndex((item) => item.typed);
    if (last >= 0) this.waiting.splice(last, 1);
    return last >= 0;
  }
}
