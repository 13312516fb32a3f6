// One input: its answer, the base's, the evidence, and the means to correct it.

import { predict } from "./api.js";
import { add, retarget } from "./changes.js";
import { button, h, slot } from "./dom.js";
import { editor } from "./editors.js";
import { evidencePanel } from "./evidence.js";
import { model, same, targetOf } from "./model.js";
import { inputView, marked, percent, targetView } from "./show.js";

const RUNGS = {
  memory: "This very input is stored.",
  base: "The base answered alone.",
  local: "Fitted on the nearest examples.",
  top: "The top layers were tuned on the nearest examples.",
  all: "All layers were tuned on the nearest examples.",
};

const mention = ({ text, label }) => marked(text, [{ start: 0, end: Infinity, label }]);

function verdict(title, answer, note) {
  const mentions = answer.entities?.length && h(".mentions", answer.entities.map(mention));
  const shown = h("div", mentions || targetView(targetOf(answer)), note && h("p.hint", note));
  const sure = answer.score != null && h("span.sure", percent(answer.score));
  return h(".verdict", h("h2", title), shown, sure);
}

/**
 * `settled` is called once an input needs nothing more. Both it and
 * `undone`, which is called when a correction is taken back, get the input's `mark`.
 * With `echo`, the input is shown too.
 */
export function answerPanel({ settled, undone, echo }) {
  const place = slot();
  let keys = () => false;

  function build(input, answer, again, mark, names) {
    const target = targetOf(answer);

    function store(next, final) {
      const after = () => (final && settled ? settled(mark) : again());
      const back = () => (undone ? undone(mark) : again());
      if (answer.rung !== "memory") return add(input, next, after, back);
      if (same(next, target)) return after();
      return retarget(answer.evidence[0].id, target, next, after, back);
    }
    const confirm = () => store(target, true);
    const set = (next) => store(next, ["class", "score"].includes(model.task));
    const { scores } = answer;
    const own = !model.read_only && editor({ text: input, target, scores, set, names });
    const open = own && (settled || answer.rung !== "memory");
    const accept = button(".primary", confirm, "It is right ", h("kbd", "Enter"));
    const entities = model.task === "entities";
    const card = h(
      "section.card.stack",
      echo && !entities && h(".input", inputView(input)),
      h(".verdicts", verdict("Answer", answer, RUNGS[answer.rung]), verdict("Base", answer.base)),
      own && h(".line", h("h2.grow", "Correct it"), open && accept),
      own ? own.element : entities && marked(input, target),
    );
    function key(event) {
      if (event.key !== "Enter") return own && own.key(event);
      if (open) confirm();
      return open;
    }
    return { element: h(".split", card, evidencePanel(input, answer)), key };
  }

  let latest;
  async function show(input, mark, names = []) {
    const own = (latest = () => show(input, mark, names));
    keys = () => false;
    await place.load("Answering", async () => {
      const [answer] = await predict([input]);
      if (answer.no_answer) throw new Error("The input is blank.");
      const built = build(input, answer, own, mark, names);
      if (latest === own) keys = built.key;
      return built.element;
    });
  }
  return { element: place.element, show, again: () => latest?.(), key: (event) => keys(event) };
}
