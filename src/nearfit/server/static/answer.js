// One input: its answer, the base's, the evidence, and the means to correct it.

import { read, sleep } from "./api.js";
import { store } from "./changes.js";
import { fill, h, slot } from "./dom.js";
import { editor } from "./editors.js";
import { evidencePanel } from "./evidence.js";
import { touches } from "./history.js";
import { caughtUp, labels, model, refresh, same, targetOf, teacherOf } from "./model.js";
import { isSaving, outbox } from "./outbox.js";
import { KEYS } from "./picker.js";
import { about } from "./seen.js";
import { inputView, marked, percent, targetView } from "./show.js";

const RUNGS = {
  memory: "This very input is stored.",
  base: "The base answered alone.",
  local: "Fitted on the nearest examples.",
  top: "The top layers were tuned on the nearest examples.",
  all: "All layers were tuned on the nearest examples.",
};

const mention = ({ text, label }) => marked(text, [{ start: 0, end: Infinity, label }]);

function verdict(title, answer, ...notes) {
  const mentions = answer.entities?.length && h(".mentions", answer.entities.map(mention));
  const shown = h("div", mentions || targetView(targetOf(answer)), notes);
  const sure = answer.score != null && h("span.sure", percent(answer.score));
  return h(".verdict", h("h2", title), shown, sure);
}

function verdicts({ answer, twin }) {
  const teacher = twin && teacherOf(twin);
  const notes = [RUNGS[answer.rung], teacher && `It is model-labelled, by ${teacher}.`];
  const unsure = answer.no_answer === "unsure" && h("strong.unsure", "Unsure. ");
  const hint = h("p.hint", unsure, notes.filter(Boolean).join(" "));
  return [verdict("Answer", answer, hint), verdict("Base", answer.base)];
}

/** Give the `answer`, the stored `twin` with this very input, and the labels' `scores`. */
async function answered(input) {
  const { answer, twin } = await read("page/predict", { input });
  if (answer.no_answer === "blank") throw new Error("The input is blank.");
  await caughtUp;
  const scored = Object.keys(answer.scores ?? {});
  if (scored.some((name) => !labels.has(name))) await refresh();
  const likely = twin && scored.length > KEYS && (await read(`page/likely/${twin.id}`));
  return { answer, twin, scores: likely?.scores ?? answer.scores };
}

/**
 * `items` gives all that it may be asked to show, each with another input.
 * `settled` is called once an item's answer is on its way to be stored. With it, keys store
 * answers too. With `echo`, the input is shown.
 */
export function answerPanel({ items, settled, echo }) {
  const place = slot();
  let item; // that is wanted
  let shown; // the item that is on the screen, since when, and its parts

  /** Another view's change may be of the same input. Another of this panel's is not. */
  const concerns = ({ subject }, wanted) =>
    subject === wanted.subject || !items().some((other) => other.subject === subject);

  function editorFor(current, { answer, twin, scores }) {
    function save(target, made) {
      if (shown?.item !== current) return false;
      const draft = current.draft;
      [current.draft, current.sent] = [undefined, target];
      shown.element.classList.add("outdated");
      store(current, target, made).then((reply) => {
        if (!reply) Object.assign(current, { draft: current.draft ?? draft, refused: true });
      });
      settled?.();
      return true;
    }
    const sent = isSaving(current) ? current.sent : undefined;
    const stored = sent !== undefined || (twin && !teacherOf(twin) && !twin.partial);
    const how = { stored, scores: answer.scores, likely: scores, keys: !!settled };
    return editor({ item: current, target: sent ?? targetOf(answer), save, ...how });
  }

  /** An editor that is in use stays, and so does the version that its draft was made from. */
  function build(current, { afresh, known, old } = {}) {
    const { answer, twin } = current.reply;
    const [evidence, again] = [evidencePanel(current.input, answer), shown?.item === current];
    if (again && !afresh && shown.edit && shown.edit.isInUse()) {
      fill(shown.element.querySelector(".verdicts"), verdicts(current.reply));
      shown.element.lastChild.replaceWith(evidence);
      shown.element.classList.remove("outdated");
      return shown.element;
    }
    if (!old && (current.draft === undefined || current.refused)) {
      Object.assign(current, { id: twin?.id, version: twin?.version, refused: false });
    }
    const before = again && shown.edit && shown.edit.face();
    const edit = !model.read_only && editorFor(current, current.reply);
    const unchanged = before && same(before, edit.face());
    const since = known || !settled ? -Infinity : unchanged ? shown.since : performance.now();
    const entities = model.task === "entities";
    const parts = [
      h(".verdicts", verdicts(current.reply)),
      edit ? edit.element : entities && marked(current.input, targetOf(answer)),
    ];
    const input = echo && h(".input", inputView(current));
    const card = h("section.card.stack", entities ? parts.reverse() : [input, parts]);
    const element = h(`.split${entities ? ".wide" : ""}${old ? ".outdated" : ""}`, card, evidence);
    about(element, current.subject, since);
    shown = { item: current, since, edit, labels, element };
    return element;
  }

  /** An item that is being saved or undone comes up at once, as it was. It is then `known`. */
  function show(next, { afresh, known } = {}) {
    if (next !== shown?.item) clear();
    if (next.reply && isSaving(next) && (!shown || known)) {
      place.put(build(next, { afresh: true, known, old: true }));
    }
    item = next;
    async function work() {
      let reply, last;
      const latest = () => [...outbox.done, ...outbox.waiting].findLast((e) => concerns(e, next));
      do {
        while (outbox.waiting.some((entry) => concerns(entry, next))) await sleep(20);
        last = latest()?.key;
        reply = await answered(next.input);
      } while (item === next && last !== latest()?.key);
      return () => build(Object.assign(next, { reply }), { afresh });
    }
    return place.load("Answering", work, !!shown?.element.isConnected);
  }

  const again = (afresh) => item && show(item, { afresh });

  /** Others' changes do not move what a person is looking at, unless it has become wrong. */
  function changed({ entry, reply, foreign }) {
    if (!item) return;
    if (entry && concerns(entry, item)) return again(entry.subject === item.subject && !reply);
    const cited = foreign?.kind === "remove" ? (item.reply?.answer.evidence ?? []) : [];
    const touched = foreign && [item, ...cited].some(({ id }) => id && touches(foreign, id));
    const older = shown && shown.labels !== labels ? [...shown.labels.keys()] : [];
    if (touched || older.some((name) => !labels.has(name))) again();
  }

  function clear() {
    item = shown = null;
    if (place.element.contains(document.activeElement)) document.activeElement.blur();
    place.clear();
  }
  const onScreen = () => (shown?.element.isConnected && shown.edit ? shown : null);
  return {
    element: place.element,
    show,
    again: () => again(),
    changed,
    clear,
    key: (event) => onScreen()?.edit.key(event),
    shown: () => onScreen()?.element,
  };
}
