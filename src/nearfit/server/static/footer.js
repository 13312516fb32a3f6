// The foot of the page: what is not saved, what was done last and to what effect, and the news.

import { call } from "./api.js";
import { step, steps } from "./changes.js";
import { button, fill, h } from "./dom.js";
import { changeText } from "./history.js";
import { model, status, targetText } from "./model.js";
import { announce, outbox } from "./outbox.js";
import { bar, count } from "./show.js";

const [unsaved, notice, news] = ["unsaved", "notice", "news"].map((id) =>
  document.getElementById(id),
);
const message = h("span.grow");
const ways = [
  ["undo", button(".plain.undo", () => step("undo"), "Undo")],
  ["redo", button(".plain.redo", () => step("redo"), "Redo")],
];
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
    control.title = next[way]?.says ?? "";
  }
}

function effectText({ asked, flips, said }) {
  if (asked === undefined) return "";
  const flipped = Object.values(flips).reduce((sum, n) => sum + n, 0);
  const ways = flipped ? `: ${flips.fixed ?? 0} fixed, ${flips.broken ?? 0} broken` : "";
  const against = said.length ? `Its neighbours say “${targetText(said[0])}”. ` : "";
  return `${against}${flipped || "None"} of ${count(asked, "nearby answer")} flipped${ways}.`;
}

async function showOutcome(entry, reply) {
  if (outbox.waiting.length) return;
  told = entry;
  if (!reply) return fill(message);
  const saved = reply.change === null ? "Already stored:" : "Saved:";
  const traces =
    reply.still_in_base && "The base keeps what it learnt until a refit with no backup.";
  const notes = [...(reply.warnings ?? []), traces].filter(Boolean).map((note) => ` ${note}`);
  const text = reply.ids ? `${saved} ${entry.says} (#${reply.ids[0]}).` : `${entry.says}.`;
  fill(message, h("span.saved", text), notes);
  if (entry.address !== "page/corrections" || !reply.change) return;
  const effect = await call("GET", `page/effects/${reply.change}`).catch(() => ({}));
  if (told === entry) message.append(h("span.quiet.effect", ` ${effectText(effect)}`));
}

function showNews() {
  const { state, error, doing, share } = status.refit ?? {};
  const refit = {
    running: [`Refitting. ${doing ?? ""}`, share > 0 && bar(share)],
    failed: h("strong.bad", `The last refit failed: ${error}`),
  }[state];
  const what = foreign && (foreign.kind === "refit" ? "The refit is done" : changeText(foreign));
  const change = what && [what, foreign.by && `by ${foreign.by}`].filter(Boolean).join(", ");
  const lost = status.lost && h("strong.bad", "The server does not answer.");
  fill(
    news,
    lost || [refit && h("span.line", refit), change && h("a", { href: "#history" }, change)],
  );
}

export function startFooter() {
  if (!model.read_only)
    fill(
      notice,
      message,
      ways.map(([, control]) => control),
    );
  showUnsaved();
}

addEventListener("outbox", ({ detail }) => {
  showUnsaved();
  if (detail) showOutcome(detail.entry, detail.reply);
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
