// One input, and for each output: its answer, the base's, the evidence, and the means to correct it.

import { read, sleep } from "./api.js";
import { stateOf, store } from "./changes.js";
import { fill, h, slot } from "./dom.js";
import { editor, inTurns } from "./editors.js";
import { evidencePanel } from "./evidence.js";
import { touches } from "./history.js";
import {
  caughtUp,
  labels,
  likelyFor,
  model,
  ofOutput,
  outputs,
  refresh,
  same,
  targetOf,
  teacherOf,
} from "./model.js";
import { isSaving, outbox } from "./outbox.js";
import { KEYS } from "./picker.js";
import { about } from "./seen.js";
import { inputView, marked, outputTitle, percent, targetView } from "./show.js";

const RUNGS = {
  memory: "This very input is stored.",
  base: "The base answered alone.",
  local: "Fitted on the nearest examples.",
  top: "The top layers were tuned on the nearest examples.",
  all: "All layers were tuned on the nearest examples.",
};

const mention = ({ text, label }) => marked(text, [{ start: 0, end: Infinity, label }]);

function verdict(title, output, answer, ...notes) {
  const mentions = answer.entities?.length && h(".mentions", answer.entities.map(mention));
  const shown = h("div", mentions || targetView(targetOf(answer, output), output), notes);
  const sure = answer.score != null && h("span.sure", percent(answer.score));
  return h(".verdict", h("h2", title), shown, sure);
}

function verdicts(output, { answer, twin }) {
  const teacher = twin && teacherOf(twin);
  const notes = [RUNGS[answer.rung], teacher && `It is model-labelled, by ${teacher}.`];
  const unsure = answer.no_answer === "unsure" && h("strong.unsure", "Unsure. ");
  const hint = h("p.hint", unsure, notes.filter(Boolean).join(" "));
  return [verdict("Answer", output, answer, hint), verdict("Base", output, answer.base)];
}

/**
 * Give the stored `twin` that a correction edits, and the `parts` for the outputs. Each has its
 * `answer`, its own `twin` with this very input, and the `likely` labels' scores.
 */
async function answered(input) {
  const reply = await read("page/predict", { input });
  if (reply.answer.no_answer === "blank") throw new Error("The input is blank.");
  await caughtUp;
  async function part(output) {
    const answer = ofOutput(reply.answer, output);
    const twin = reply.twins[output.name];
    const scored = Object.keys(answer.scores ?? {});
    if (scored.some((name) => !output.labels.has(name))) await refresh();
    const likely = twin && scored.length > KEYS ? await likelyFor(twin, output) : answer.scores;
    return { answer, twin, likely };
  }
  return { twin: reply.twin, parts: await Promise.all(outputs.map(part)) };
}

/**
 * `items` gives all that it may be asked to show, each with another input.
 * `settled` gets an item and an output, once that answer is on its way to be stored. With it, keys
 * store answers too. With `echo`, the input is shown.
 */
export function answerPanel({ items, settled, echo }) {
  const place = slot();
  let item; // that is wanted
  let shown; // the item that is on the screen, and the `blocks` for its outputs

  /** Another view's change may be of the same input. Another of this panel's is not. */
  const concerns = ({ subject }, wanted) =>
    subject === wanted.subject || !items().some((other) => other.subject === subject);

  const blockOf = (output) => shown.blocks[outputs.indexOf(output)];

  function editorFor(current, output, { answer, twin, likely }) {
    const state = stateOf(current, output);
    function save(target, made) {
      if (shown?.item !== current) return false;
      const draft = state.draft;
      [state.draft, state.sent] = [undefined, target];
      blockOf(output).element.classList.add("outdated");
      store(current, output, target, made).then((reply) => {
        if (!reply) [state.draft, current.refused] = [state.draft ?? draft, true];
      });
      settled?.(current, output);
      return true;
    }
    const sent = isSaving(current, output) ? state.sent : undefined;
    const stored = sent !== undefined || (twin && !teacherOf(twin) && !twin.partial);
    const how = { stored, scores: answer.scores, likely, keys: !!settled };
    return editor({ item: current, output, target: sent ?? targetOf(answer, output), save, ...how });
  }

  const inputOf = (current) => echo && h(".input", inputView(current));

  /** An output's answer and editor beside its evidence, and `since` when they have been shown. */
  function block(current, output, reply, { before, known, old }) {
    const edit = !model.read_only && editorFor(current, output, reply);
    const unchanged = before?.edit && same(before.edit.face(), edit.face());
    const since = known || !settled ? -Infinity : unchanged ? before.since : performance.now();
    const entities = output.task === "entities";
    const parts = [
      h(".verdicts", verdicts(output, reply)),
      edit ? edit.element : entities && marked(current.input, targetOf(reply.answer)),
    ];
    const top = outputTitle(output) || inputOf(current);
    const card = h("section.card.stack", entities ? parts.reverse() : [top, parts]);
    const evidence = evidencePanel(current, reply.answer, output);
    const element = h(`.split${entities ? ".wide" : ""}${old ? ".outdated" : ""}`, card, evidence);
    before?.element.replaceWith(element);
    return { since, edit, element: about(element, current.subject, since, output) };
  }

  function updated(current, output, reply, before) {
    fill(before.element.querySelector(".verdicts"), verdicts(output, reply));
    before.element.lastChild.replaceWith(evidencePanel(current, reply.answer, output));
    before.element.classList.remove("outdated");
    return before;
  }

  function frame(current, blocks) {
    const elements = blocks.map(({ element }) => element);
    if (!model.targets) return h("div", elements);
    return h(".stack", echo && h("section.card", inputOf(current)), h(".outputs", elements));
  }

  /** An editor that is in use stays, and so does the version that its draft was made from. */
  function build(current, { afresh, known, old } = {}) {
    const { twin, parts } = current.reply;
    const earlier = shown?.item === current ? shown : { blocks: [] };
    const stays = earlier.blocks.map(({ edit }) => !afresh && edit && edit.isInUse());
    if (!old && !stays.some(Boolean) && (current.draft === undefined || current.refused)) {
      Object.assign(current, { id: twin?.id, version: twin?.version, refused: false });
    }
    const blocks = outputs.map((output, n) =>
      stays[n]
        ? updated(current, output, parts[n], earlier.blocks[n])
        : block(current, output, parts[n], { before: earlier.blocks[n], known, old }),
    );
    const editors = blocks.map(({ edit }) => edit);
    shown = {
      item: current,
      blocks,
      turns: !model.read_only && inTurns(current, editors),
      labels: stays.some(Boolean) ? earlier.labels : labels,
      element: earlier.element ?? frame(current, blocks),
    };
    return shown.element;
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
    const parts = foreign?.kind === "remove" ? (item.reply?.parts ?? []) : [];
    const cited = parts.flatMap(({ answer }) => answer.evidence);
    const touched = foreign && [item, ...cited].some(({ id }) => id && touches(foreign, id));
    const older = shown && shown.labels !== labels ? [...shown.labels.keys()] : [];
    if (touched || older.some((name) => !labels.has(name))) again();
  }

  function clear() {
    item = shown = null;
    if (place.element.contains(document.activeElement)) document.activeElement.blur();
    place.clear();
  }
  const onScreen = () => (shown?.element.isConnected && shown.turns) || null;
  return {
    element: place.element,
    show,
    again: () => again(),
    changed,
    clear,
    key: (event) => onScreen()?.key(event),
    moveTo(output) {
      if (place.element.contains(document.activeElement)) document.activeElement.blur();
      onScreen()?.moveTo(output);
    },
    /** The output that keys go to, and its element. */
    output: () => onScreen()?.current().output,
    shown: () => onScreen() && blockOf(onScreen().current().output).element,
  };
}
