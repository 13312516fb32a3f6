// The foot of the page: what is not saved, what was done last and to what effect, and the news.

import { read } from "./api.js";
import { step, steps } from "./changes.js";
import { button, fill, h } from "./dom.js";
import { changeText } from "./history.js";
import { outputNamed, refitState, status, targetText } from "./model.js";
import { announce, outbox } from "./outbox.js";
import { about } from "./seen.js";
import { bar, count } from "./show.js";

const [unsaved, notice, news] = ["unsaved", "notice", "news"].map((id) =>
  document.getElementById(id),
);
const message = h("span.grow");
const ways = [
  ["undo", button(".plain.undo", () => step("undo"), "Undo")],
  ["redo", button(".plain.redo", () => step("redo"), "Redo")],
];
let writing = false; // Nobody else may see what this tab has changed.
let told; // what the message is about
let foreign; // the last change that this tab did not make

function refusal(entry) {
  function dismiss() {
    outbox.refused.splice(outbox.refused.indexOf(entry), 1);
    announce();
  }
  const text = h(
    "span.grow",
    h("strong", `Not saved: ${entry.says}. `),
    entry.trouble.replace(/, \d{4}-\S+\)/, ")"),
  );
  return h(".line.refused", text, button(".plain", dismiss, "Dismiss"));
}

function showUnsaved() {
  if (!writing) return;
  const [first, { length }] = [outbox.waiting[0], outbox.waiting];
  const more = length > 1 ? `, and ${length - 1} more` : "";
  const again = first?.trouble ? ` ${first.trouble} Trying again.` : "";
  if (first) {
    told = first;
    const stuck = first.tries > 3 && button(".plain", () => (first.givenUp = true), "Give up");
    fill(message, h("span.saving", `Saving: ${first.says}${more}.${again}`), stuck);
  }
  fill(unsaved, outbox.refused.map(refusal));
  const next = steps();
  for (const [way, control] of ways) {
    control.disabled = !next[way];
    about(control, next[way]?.key, -Infinity);
    control.title = next[way]?.says ?? "";
  }
}

function effectText({ asked, flips, said }, output) {
  if (asked === undefined) return "";
  const flipped = Object.values(flips).reduce((sum, n) => sum + n, 0);
  const ways = flipped ? `: ${flips.fixed ?? 0} fixed, ${flips.broken ?? 0} broken` : "";
  const against = said.length ? `Its neighbours say “${targetText(said[0], output)}”. ` : "";
  return `${against}${flipped || "None"} of ${count(asked, "nearby answer")} flipped${ways}.`;
}

async function showOutcome(entry, reply) {
  if (outbox.waiting.length) return;
  told = entry;
  if (!reply) return fill(message);
  const saved = reply.change === null ? "Already stored:" : "Saved:";
  const notes = (reply.warnings ?? []).map((note) => ` ${note}`);
  let text = reply.ids ? `${saved} ${entry.says} (#${reply.ids[0]}).` : `${entry.says}.`;
  if (entry.undoes && !reply.change)
    text = `That had changed nothing, so there was nothing to ${entry.way}.`;
  fill(message, h("span.saved", text), notes);
  if (entry.address !== "page/corrections" || !reply.change) return;
  const effect = await read(`page/effects/${reply.change}`).catch(() => ({}));
  const outcome = effectText(effect, outputNamed(entry.output));
  if (told === entry) message.append(h("span.quiet.effect", ` ${outcome}`));
}

function showNews() {
  if (!writing) return;
  const { state, error, doing, share } = refitState();
  const refit = {
    running: [`Refitting. ${doing ?? ""}`, share > 0 && bar(share)],
    failed: h("strong.bad", `The last refit failed: ${error}`),
  }[state];
  const done = !refit && "The refit is done";
  const what = foreign && (foreign.kind === "refit" ? done : changeText(foreign));
  const change = what && [what, foreign.by && `by ${foreign.by}`].filter(Boolean).join(", ");
  const lost = status.lost && h("strong.bad", "The server does not answer.");
  fill(
    news,
    lost || [refit && h("span.line", refit), change && h("a", { href: "#history" }, change)],
  );
}

/** Show the foot to a writer, or else empty it. */
export function showFooter(shown) {
  [writing, told, foreign] = [shown, null, null];
  for (const part of [unsaved, notice, news, message]) fill(part);
  if (shown)
    fill(
      notice,
      message,
      ways.map(([, control]) => control),
    );
  showUnsaved();
}

addEventListener("outbox", ({ detail }) => {
  showUnsaved();
  if (detail.now) foreign = null;
  showNews();
  if (detail.entry) showOutcome(detail.entry, detail.reply);
});
addEventListener("hint", ({ detail }) => {
  told = null;
  fill(message, h("strong.hinted", detail));
});
addEventListener("foreign change", ({ detail }) => {
  foreign = detail;
  showNews();
});
addEventListener("status", showNews);
