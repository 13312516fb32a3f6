// Work through a file of unlabelled inputs, the most useful first. It goes on after a reload.

import { answerPanel } from "./answer.js";
import { sleep } from "./api.js";
import { stateOf } from "./changes.js";
import { button, empty, failure, field, fill, h, isShortcut, loading } from "./dom.js";
import { ofBrowser, ofTab } from "./kept.js";
import { notStored, ranked, readFiles } from "./loader.js";
import { contentOf, isOfThisModel, model, number, outputNamed, outputs } from "./model.js";
import { isSaving, lastWaiting, newKey, outbox } from "./outbox.js";
import { deliver } from "./seen.js";
import { bar, count } from "./show.js";

const SAVE_WAITED_FOR = 250; // ms, so that an answer usually counts for the very next input
const REASONS = { unsure: "Unsure", unfamiliar: "Unlike anything stored", typical: "Typical" };
const KEPT = ["subject", "input", "digest", "name", "preview", "reason", "stands_for"];
const STATE = ["done", "given", "draft", "id", "version"];
const STEPS = { j: 1, k: -1 };

const only = (item, parts) => Object.fromEntries(parts.map((part) => [part, item[part]]));
const isOpen = (item) => !item.done && !isSaving(item);

/** Give the outputs whose answers the person has neither confirmed nor corrected. */
const outputsLeft = (item) =>
  outputs.filter((output) => {
    const waiting = lastWaiting(item, output);
    return waiting ? waiting.way === "undo" : !item.given?.includes(output.name);
  });

const isBegun = (item) => ![0, outputs.length].includes(outputsLeft(item).length);

/** An item is `done` once the server has an answer for it. `given` names the outputs of those. */
function noteChange(item, { output = "", way }) {
  const others = (item.given ?? []).filter((name) => name !== output);
  item.given = way === "undo" ? others : [...others, output];
  item.done = item.given.length > 0;
}

export function queueView() {
  const element = h(".stack");
  const progress = h(".line.grow");
  const head = h(
    ".card.line.wrap.queue-head",
    progress,
    button("", () => step(-1), "Back ", h("kbd", "K")),
    button("", () => step(1), "Skip ", h("kbd", "J")),
    button("", () => rank(items), "Rank again"),
    button("", askToClose, "Close"),
  );
  const otherTabs = new BroadcastChannel("nearfit queues");
  const leftOut = h(".stack");
  let items = [];
  let name; // under which the browser keeps this queue
  let at = 0;
  let turn = 0;

  const panel = answerPanel({
    items: () => items,
    echo: true,
    settled(item, output) {
      const left = outputsLeft(item);
      const later = left.find((other) => outputs.indexOf(other) > outputs.indexOf(output));
      return left.length ? panel.moveTo(later ?? left[0]) : moveOn();
    },
  });

  async function moveOn() {
    const asked = ++turn;
    panel.clear();
    const began = performance.now();
    while (outbox.waiting.length && performance.now() - began < SAVE_WAITED_FOR) await sleep(10);
    const ahead = items.findIndex((item, place) => place > at && isOpen(item));
    if (asked === turn) go(ahead < 0 ? items.findIndex(isOpen) : ahead);
  }

  function keep() {
    const touched = items.filter((item) => item.done || item.draft !== undefined);
    const kept = (item) => [item.subject, only(item, STATE)];
    const states = Object.fromEntries(touched.map(kept));
    ofBrowser.set(`place ${name}`, { at, states, model: model.identity });
  }

  function showHead() {
    const done = items.filter((item) => item.done).length;
    if (items[at]) {
      const { reason, stands_for } = items[at];
      const why = () =>
        reason === "random"
          ? `Drawn at random, to measure accuracy${model.targets ? "; review every answer" : ""}`
          : `${REASONS[reason]}; stands for ${count(stands_for, "input")}`;
      return fill(
        progress,
        h("strong.place", `${number(at + 1)} of ${number(items.length)}`),
        h("span.line.grow", bar(done / items.length), h("span.quiet", `${number(done)} done`)),
        reason && h("span.quiet.reason", why()),
      );
    }
    fill(element, loading("Saving"));
    if (done === items.length) finish().catch((error) => fill(element, failure(error, showHead)));
  }

  /** The memory has the last word on what is done. */
  async function finish() {
    const [asked, missing] = [++turn, await notStored(items)];
    if (asked !== turn) return;
    for (const item of missing) Object.assign(item, { done: false, given: [] });
    if (missing.length) return go(items.indexOf(missing[0]));
    const text = `The memory now holds the labels of ${count(items.length, "input")}.`;
    fill(element, empty("All done", text, button(".primary", close, "Load another file")));
  }

  function go(place, known) {
    [at, turn] = [place, turn + 1];
    keep();
    showHead();
    if (!items[at]) return panel.clear();
    if (!head.parentNode) fill(element, leftOut, head, panel.element);
    element.closest("main")?.scrollTo(0, 0);
    if (!known) items[at].output = outputsLeft(items[at])[0];
    return panel.show(items[at], { known });
  }

  const step = (by) =>
    by > 0 && items[at] && isBegun(items[at])
      ? moveOn()
      : go((at + by + items.length) % items.length);

  async function rank(all) {
    const [open, done] = [all.filter(isOpen), all.filter((item) => !isOpen(item))];
    const say = (n) => fill(element, loading(`Ranking: ${number(n)} of ${number(open.length)}`));
    panel.clear();
    try {
      items = [...done, ...(await ranked(open, say))];
    } catch (error) {
      return fill(
        element,
        failure(error, () => rank(all)),
        button("", close, "Close"),
      );
    }
    if (!items.length) return start(new Error("The file holds no inputs."));
    await keepAs(name ?? newKey());
    await go(done.length);
  }

  function keepAs(newName) {
    ofTab.set("queue", (name = newName));
    const kept = items.map((item) => only(item, KEPT));
    keep();
    return Promise.all([ofBrowser.set(`queue ${name}`, kept), ofBrowser.set("last queue", name)]);
  }
  // A tab that takes up this queue may move on in it, or close it. So this one keeps its own copy.
  otherTabs.onmessage = ({ data }) => data === name && keepAs(newKey());

  async function load(files) {
    fill(element, loading("Reading"));
    try {
      const [given, skipped] = await readFiles(files, (question) =>
        fill(element, question, h(".line", button("", close, "Cancel"))),
      );
      if (!given.length && skipped.length) throw new Error(skipped.join(" "));
      fill(
        leftOut,
        skipped.map((message) => h("p.card.bad.left-out", `Left out. ${message}`)),
      );
      const distinct = new Map(given.map((item) => [contentOf(item), item]));
      await rank(
        [...distinct.values()].map((item) => ({ ...item, subject: newKey(), queued: true })),
      );
    } catch (error) {
      start(error);
    }
  }

  function askToClose() {
    const open = count(items.filter(isOpen).length, "input");
    if (confirm(`Close the queue, with ${open} still open?`)) close();
  }

  function close() {
    for (const part of ["queue", "place"]) ofBrowser.delete(`${part} ${name}`);
    start();
  }

  function start(error) {
    [items, name] = [[], null];
    panel.clear();
    const images = model.input === "image";
    const onchange = ({ target: { files } }) => files.length && load([...files]);
    const picker = h("input", {
      type: "file",
      multiple: images,
      accept: images && "image/*",
      onchange,
    });
    const what = images ? "Choose images" : "Load a text file, a table or JSON Lines";
    const text = `${what}. Each answer that you confirm or correct is stored, and counts for the next.`;
    const controls = h(".line", field("File", picker));
    fill(
      element,
      error && failure(error),
      empty("Label what teaches the model most", text, controls),
    );
  }

  async function resume() {
    name = ofTab.get("queue") ?? (await ofBrowser.get("last queue"));
    const [kept, place] = await Promise.all([`queue ${name}`, `place ${name}`].map(ofBrowser.get));
    if (!kept || (place?.model && !isOfThisModel(place))) return start();
    ofTab.set("queue", name);
    otherTabs.postMessage(name);
    items = kept.map((item) => ({ ...item, ...place?.states[item.subject], queued: true }));
    for (const entry of outbox.done) {
      const item = entry.change && items.find(({ subject }) => subject === entry.subject);
      if (item) noteChange(item, entry);
    }
    const open = (item, n) =>
      (n === place?.at && isBegun(item)) || (n >= (place?.at ?? 0) && isOpen(item));
    go(items.some(open) ? items.findIndex(open) : items.findIndex(isOpen));
  }

  // An item comes back as its undo is asked for. One that is refused comes back in its turn.
  addEventListener("outbox", ({ detail: { submitted, entry, reply, now } }) => {
    const place = items.findIndex(({ subject }) => subject === (submitted ?? entry)?.subject);
    if (place < 0 || (submitted && !submitted.way)) return;
    const item = items[place];
    if (submitted) {
      item.output = outputNamed(submitted.output);
      delete stateOf(item, item.output).sent;
      return go(place, true);
    }
    if (now) noteChange(item, entry);
    else if (!reply && !entry.way && !item.given?.includes(entry.output)) item.done = false;
    keep();
    if (!items[at] && !item.done) go(place);
    else showHead();
  });

  addEventListener("draft", () => head.isConnected && keep());

  function key(event) {
    if (!isShortcut(event) || !(head.parentNode || element.querySelector(".loading"))) return false;
    const by = STEPS[event.key.toLowerCase()];
    const use = by ? () => head.parentNode && step(by) : panel.key;
    const single = (panel.output() ?? outputs[0]).task === "class" ? /^(\d|Enter)$/ : /^Enter$/;
    const travels = model.targets ? /^([jk]|Arrow.+)$/i : /^[jk]$/i;
    return deliver(event, panel.shown(), use, { single, travels });
  }
  resume();
  return { element, key, open: panel.again, changed: panel.changed };
}
