// Every change waits here, and they are sent one at a time, in order. Each has a key by which the
// server applies it once, so one whose reply is lost is simply sent again, even after a reload.

import { call } from "./api.js";
import { author, ofTab } from "./kept.js";

const PATIENCE = 15; // seconds for the first try; later ones get longer
const MOST_DONE = 100;

/** `waiting` and `refused` are not saved. `done` has this tab's last changes, oldest first. */
export const outbox = ofTab.get("outbox") ?? { waiting: [], refused: [], done: [] };
const settlers = new Map();
let sending = false;

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function announce(detail) {
  ofTab.set("outbox", outbox);
  dispatchEvent(new CustomEvent("outbox", { detail }));
}

/**
 * A change is { says, address, body }, and may have:
 * - `method`, if that is not POST;
 * - `subject`, which changes of one example share, so that each builds on the last;
 * - `undoes`, in place of an address: the key of an earlier change, which may still be waiting.
 * Gives its reply, or null if it was refused.
 */
export function submit(change) {
  const entry = { method: "POST", body: {}, ...change, key: newKey(), tries: 0 };
  entry.body = { ...entry.body, by: author() };
  outbox.waiting.push(entry);
  announce();
  return new Promise((resolve) => {
    settlers.set(entry.key, resolve);
    drain();
  });
}

function request({ method, address, body, key, tries, undoes }) {
  const options = { key, seconds: PATIENCE * (1 + tries) };
  if (method === "DELETE") {
    const by = body.by ? `?${new URLSearchParams(body)}` : "";
    return call(method, address + by, undefined, options);
  }
  if (!undoes) return call(method, address, body, options);
  const change = outbox.done.find((done) => done.key === undoes)?.change;
  if (change) return call(method, `changes/${change}/undo`, body, options);
  throw Object.assign(new Error("It was not saved, or changed nothing."), { status: 409 });
}

const isFinal = ({ status }) =>
  status >= 400 && status < 500 && ![401, 403, 408, 429].includes(status);

function settle(entry, reply) {
  outbox.waiting.shift();
  const { key, says, called, undoes, subject, final, body } = entry;
  const undone = outbox.done.find((own) => own.key === undoes);
  if (reply) {
    // Where its example stood before it, and where it stands now.
    const was = undone?.now ?? { id: body.id ?? null, version: body.version ?? 0 };
    const now = undone?.was ?? { id: reply.ids?.[0], version: reply.version };
    outbox.done.push({ key, says, called, undoes, subject, final, was, now, change: reply.change });
    outbox.done.splice(0, outbox.done.length - MOST_DONE);
    for (const later of outbox.waiting) {
      if (subject && later.subject === subject && !later.undoes) Object.assign(later.body, now);
    }
  } else {
    outbox.refused.push(entry);
    if (undone) undone.blocked = true;
  }
  settlers.get(entry.key)?.(reply);
  settlers.delete(entry.key);
  announce({ entry, reply });
}

export async function drain() {
  if (sending) return;
  sending = true;
  while (outbox.waiting.length) {
    const entry = outbox.waiting[0];
    let reply = null;
    try {
      reply = await request(entry);
    } catch (error) {
      entry.trouble = [401, 403].includes(error.status)
        ? "Sign in with the full token."
        : error.message;
      if (entry.givenUp) entry.trouble = "It was given up, and may have been stored. See History.";
      else if (!isFinal(error)) {
        entry.tries++;
        announce();
        await new Promise((resolve) => setTimeout(resolve, Math.min(5000, 400 * entry.tries)));
        continue;
      }
    }
    settle(entry, reply);
  }
  sending = false;
}

export const isSaving = (item) => outbox.waiting.some((entry) => entry.subject === item.subject);
