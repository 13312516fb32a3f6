// Every change waits here, and they are sent one at a time, in order. Each has a key by which the
// server applies it once, so one whose reply is lost is simply sent again, even after a reload.

import { call, query, revision, sleep } from "./api.js";
import { author, ofBrowser, ofTab } from "./kept.js";

const PATIENCE = 15; // seconds for the first try; later ones get longer
const MOST_DONE = 100;

/** `waiting` and `refused` are not saved. `done` has this tab's last attempts, oldest first. */
export const outbox = ofTab.get("outbox") ?? { waiting: [], refused: [], done: [] };
const settlers = new Map();
let sending = false;

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function announce(detail = {}) {
  ofTab.set("outbox", outbox);
  dispatchEvent(new CustomEvent("outbox", { detail }));
}

/**
 * A change is { says, address, body }, and may have:
 * - `method`, if that is not POST;
 * - `subject`, which changes of one example share, so that each builds on the last;
 * - `output`, the name of the one that it is about;
 * - `undoes`, in place of an address: the key of an earlier change, which may still be waiting.
 * Gives its reply, or null if it was refused.
 */
export function submit(change) {
  const entry = { method: "POST", ...change, key: newKey(), model: revision, tries: 0 };
  entry.body = { ...entry.body, by: author() };
  if (entry.body.fields?.image) ofBrowser.set(entry.key, entry.body.fields.image);
  outbox.waiting.push(entry);
  announce({ submitted: entry });
  return new Promise((resolve) => {
    settlers.set(entry.key, resolve);
    drain();
  });
}

async function request({ method, address, body, key, model, tries, undoes }) {
  const options = { key, model, seconds: PATIENCE * (1 + tries) };
  const { fields } = body; // A picture does not outlast a reload with the rest.
  if (fields?.image && !fields.image.size)
    fields.image = (await ofBrowser.get(key)) ?? fields.image;
  if (method === "DELETE") return call(method, `${address}?${query(body)}`, undefined, options);
  if (!undoes) return call(method, address, body, options);
  const undone = outbox.done.find((done) => done.key === undoes);
  if (!undone?.change) return { change: null };
  return call(method, `changes/${undone.change}/undo`, body, { ...options, model: undone.model });
}

const isFinal = ({ status }) =>
  status >= 400 && status < 500 && ![401, 403, 408, 429].includes(status);

const aimOf = ({ subject, output = "", address }) => `${subject ?? address} ${output}`;

function settle(entry, reply) {
  outbox.waiting.shift();
  const { key, says, called, undoes, way, subject, output, final, body } = entry;
  if (body.fields?.image) ofBrowser.delete(key);
  const undone = outbox.done.find((done) => done.key === undoes);
  // Where its example stood before it, and where it stands now.
  const was = undone?.now ?? { id: body.id ?? null, version: body.version ?? 0 };
  const left = reply?.ids ? { id: reply.ids[0], version: reply.version } : was;
  const now = reply?.change && undone ? undone.was : left;
  if (reply || !undoes) {
    const effect = { change: reply?.change, final: !!reply && final, was, now };
    const model = reply ? revision : entry.model;
    outbox.done.push({ key, says, called, undoes, way, subject, output, model, ...effect });
    outbox.done.splice(0, outbox.done.length - MOST_DONE);
  } else if (undone) undone.blocked = true;
  const counted = !!reply && !(undoes && !reply.change);
  if (counted || !reply) outbox.refused = outbox.refused.filter((e) => aimOf(e) !== aimOf(entry));
  if (!reply) outbox.refused.push(entry);
  for (const later of counted && subject ? outbox.waiting : []) {
    if (later.subject === subject && !later.undoes) Object.assign(later.body, now);
  }
  settlers.get(key)?.(reply);
  settlers.delete(key);
  announce({ entry, reply, now: counted && now });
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
        await sleep(Math.min(5000, 400 * entry.tries));
        continue;
      }
    }
    settle(entry, reply);
  }
  sending = false;
}

/** Give the last change of an item that is on its way, or that of one of its outputs. */
export const lastWaiting = ({ subject }, output) =>
  outbox.waiting.findLast(
    (entry) => entry.subject === subject && (!output?.name || entry.output === output.name),
  );

export const isSaving = (item, output) => !!lastWaiting(item, output);
