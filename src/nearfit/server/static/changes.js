// Changes to the memory, one at a time, and the way back from each.

import { call } from "./api.js";
import { button, fill, h } from "./dom.js";
import { exampleOf, refresh } from "./model.js";

const history = [];
const successors = new Map(); // An example gets a new id with a new target.
let working = false;

const current = (id) => (successors.has(id) ? current(successors.get(id)) : id);

function tell(message, failed = false) {
  const notice = document.getElementById("notice");
  const close = button(".plain", () => fill(notice), "×");
  close.setAttribute("aria-label", "Dismiss");
  const back = !failed && history.length > 0 && button(".undo", undo, "Undo ", h("kbd", "U"));
  fill(notice, h(failed ? ".toast.failed" : ".toast", h("span", message), back, close));
}

/** Do the work, which gives a message, and then show its effect. */
export async function attempt(work, after) {
  if (working) return;
  working = true;
  try {
    const message = await work();
    await refresh().catch(() => {}); // The change is made, whether or not the counts follow.
    tell(message);
  } catch (error) {
    return tell(error.message, true);
  } finally {
    working = false;
  }
  await after?.();
}

async function setTarget(id, target) {
  const old = current(id);
  const stored = await call("PUT", `page/targets/${old}`, { target });
  if (stored.id !== old) successors.set(old, stored.id);
}

// In these two, `after` shows the change, and `undone` shows that it was taken back.
export const add = (input, target, after, undone) =>
  attempt(async () => {
    const { ids } = await call("POST", "examples", { examples: [exampleOf(input, target)] });
    history.push({ revert: () => call("DELETE", `examples/${current(ids[0])}`), undone });
    return `Stored as example #${ids[0]}.`;
  }, after);

export const retarget = (id, old, target, after, undone) =>
  attempt(async () => {
    await setTarget(id, target);
    history.push({ revert: () => setTarget(id, old), undone });
    return `Corrected. It is now example #${current(id)}.`;
  }, after);

export const erase = (id, after) =>
  attempt(async () => {
    const removed = await call("DELETE", `examples/${current(id)}`);
    history.length = 0; // "Undo" must not seem to offer the example back.
    const more = removed.still_in_base ? " The base keeps what it learned until a refit." : "";
    return `Example #${removed.removed} is erased.${more}`;
  }, after);

export function undo() {
  const last = history.at(-1);
  if (!last) return;
  attempt(async () => {
    await last.revert().catch((error) => {
      if (error.status === 404) history.pop(); // Somebody else has erased it.
      throw error;
    });
    history.pop();
    return "Undone.";
  }, last.undone);
}
