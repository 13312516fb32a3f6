// One input: its answer, the base's, the evidence, and the means to correct it.

import { call, predict } from "./api.js";
import { isMeant, store, tell } from "./changes.js";
import { h, slot } from "./dom.js";
import { editor } from "./editors.js";
import { evidencePanel } from "./evidence.js";
import { labelNames, model, same, targetOf } from "./model.js";
import { outbox } from "./outbox.js";
import { inputView, marked, percent, targetView } from "./show.js";

const RUNGS = {
  memory: "This very input is stored.",
  base: "The base answered alone.",
  local: "Fitted on the nearest examples.",
  top: "The top layers were tuned on the nearest examples.",
  all: "All layers were tuned on the nearest examples.",
};

const mention = ({ text, label }) => marked(text, [{ start: 0, end: Infinity, label }]);
const isSaving = (item) => outbox.waiting.some((entry) => entry.subject === item.subject);

function verdict(title, answer, note) {
  const mentions = answer.entities?.length && h(".mentions", answer.entities.map(mention));
  const shown = h("div", mentions || targetView(targetOf(answer)), note && h("p.hint", note));
  const sure = answer.score != null && h("span.sure", percent(answer.score));
  return h(".verdict", h("h2", title), shown, sure);
}

/** Give the answer, and the stored example with this very input, if there is one. */
async function answered(input) {
  const [answer] = await predict([input]);
  if (answer.no_answer) throw new Error("The input is blank.");
  if (answer.rung !== "memory" || model.read_only) return [answer];
  const twin = await call("GET", `examples/${answer.evidence[0].id}`);
  const overtaken = !twin.partial && !same(targetOf(twin), targetOf(answer));
  return overtaken ? answered(input) : [answer, twin];
}

/**
 * `settled` is called with an item once its answer is on its way to be stored. With it, keys
 * store answers too. With `echo`, the input is shown.
 */
export function answerPanel({ settled, echo }) {
  const place = slot();
  let item; // that is wanted
  let shown; // its editor, and the labels that this was made with

  function build(own, answer) {
    function save(target, made) {
      if (!isMeant(own.subject)) return false;
      delete own.draft;
      own.sent = target;
      store(own, target, made);
      settled?.(own);
      return true;
    }
    const guess = targetOf(answer);
    const target = isSaving(own) ? own.sent : guess;
    const options = { item: own, target, scores: answer.scores, save, keys: !!settled };
    const edit = !model.read_only && editor({ ...options, stored: own.id || isSaving(own) });
    const entities = model.task === "entities";
    const card = h(
      "section.card.stack",
      echo && !entities && h(".input", inputView(own)),
      h(".verdicts", verdict("Answer", answer, RUNGS[answer.rung]), verdict("Base", answer.base)),
      edit ? edit.element : entities && marked(own.input, guess),
    );
    shown = { edit, labels: labelNames(), item: own };
    return h(".split", card, evidencePanel(own.input, answer));
  }

  function show(next) {
    const quietly = next === shown?.item;
    item = next;
    if (!quietly) shown = null;
    const work = async () => {
      const [answer, twin] = await answered(next.input);
      return () => {
        // It is stored under what the person now sees, unless their own change is yet to land.
        if (!isSaving(next)) Object.assign(next, { id: twin?.id, version: twin?.version });
        return build(next, answer);
      };
    };
    return place.load("Answering", work, quietly);
  }

  const again = () => item && show(item);

  /** Others' changes do not move what a person is looking at, unless it has become unusable. */
  function changed({ entry, foreign }) {
    if (!item) return;
    const ours = entry && entry.subject === item.subject && !isSaving(item);
    const touched = foreign?.examples.some(({ id }) => id === item.id);
    if (ours || touched || shown?.labels.some((name) => !(name in model.labels))) again();
  }

  function key(event) {
    if (shown) return shown.edit && shown.edit.key(event);
    if (item && /^(\d|Enter)$/.test(event.key)) tell("The next input was not shown yet.");
  }

  function clear() {
    item = shown = null;
    place.clear();
  }
  return { element: place.element, show, again, changed, key, clear };
}
