// The first view: give one input. No key stores anything here, since the next text may be typed.

import { answerPanel } from "./answer.js";
import { nameOf, remember } from "./changes.js";
import { button, empty, failure, field, fill, form, h, loading } from "./dom.js";
import { contentOf, model, own, uploaded } from "./model.js";
import { newKey } from "./outbox.js";
import { carried } from "./spans.js";

const BOXES = "textarea, input:not([type=file])";

function textBox(placeholder, required = true) {
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }
  return h("textarea", { rows: 2, required, dir: "auto", placeholder, onkeydown });
}

function vector(text) {
  const numbers = text
    .split(/[\s,;[\]]+/)
    .filter(Boolean)
    .map(Number);
  if (numbers.every(Number.isFinite)) return numbers;
  throw new Error("A vector holds only numbers, parted by commas or spaces.");
}

/** Any of a record's boxes may stay empty. The server reads the numbers, as it does in a file. */
function recordControls() {
  const boxFor = (kind) =>
    kind === "text"
      ? textBox(null, false)
      : h("input", { dir: "auto", inputmode: kind === "number" && "decimal" });
  const boxes = model.fields.map(({ name, kind }) => [name, boxFor(kind)]);
  const filled = () => boxes.map(([name, box]) => [name, box.value]).filter(([, v]) => v.trim());
  const fields = boxes.map(([name, box]) => field(name, box));
  return [h(".fields.grow", fields), () => ({ input: Object.fromEntries(filled()) })];
}

/** What the boxes hold for an input. */
function typed(input) {
  if (model.fields) return model.fields.map(({ name }) => own(input, name) ?? "");
  return model.input === "vector" ? [input.join(", ")] : [input].flat();
}

/** The controls for an input, and a way to read it from them. */
function controls() {
  if (model.fields) return recordControls();
  if (model.input === "image") {
    const onchange = () => picker.files.length && picker.form.requestSubmit();
    const picker = h("input", { type: "file", accept: "image/*", required: true, onchange });
    addEventListener("paste", ({ clipboardData: { files } }) => {
      if (!files.length || !picker.isConnected) return;
      picker.files = files;
      onchange();
    });
    return [field("Choose or paste an image", picker), () => uploaded(picker.files[0])];
  }
  if (model.input === "pair") {
    const boxes = [textBox(), textBox()];
    const fields = [field("First text", boxes[0]), field("Second text", boxes[1])];
    return [fields, () => ({ input: boxes.map((box) => box.value) })];
  }
  const text = model.input === "text";
  const box = textBox(text ? "Type or paste a text" : "0.12, -0.5, 1.7");
  const read = () => ({ input: text ? box.value : vector(box.value) });
  return [field(text ? "Text" : "Vector", box), read];
}

export function askView() {
  const [fields, read] = controls();
  const panel = answerPanel({ items: () => [...items.values()], echo: model.input === "image" });
  const below = h("div");
  const unsaved = h(".stack");
  const entities = model.task === "entities";
  const items = new Map(); // by content, so that an input that is asked again finds its draft
  let turn = 0;
  let current; // the item that is shown
  let marks; // unsaved ones, as they follow the edits of their text

  function showUnsaved() {
    function row(item) {
      const drop = () => showUnsaved(Object.assign(item, { draft: undefined }));
      const text = h("span.grow", `Your answer for ${nameOf(item)} is not saved yet.`);
      const ways = [button(".plain", () => back(item), "Go back"), button(".plain", drop, "Drop")];
      return h(".card.line.unsaved", text, ways);
    }
    const others = [...items.values()].filter((item) => item !== current);
    fill(unsaved, others.filter((item) => item.draft !== undefined).map(row));
  }
  function back(item) {
    const texts = typed(item.input);
    asking.querySelectorAll(BOXES).forEach((box, n) => (box.value = texts[n]));
    return show(item);
  }
  function show(item) {
    [current, marks] = [item, null];
    showUnsaved();
    fill(below, panel.element);
    return panel.show(item);
  }
  function itemFor(given) {
    const content = contentOf(given);
    if (!items.has(content)) items.set(content, { subject: newKey(), ...given });
    const item = items.get(content);
    // With most of them gone it is another text, and the first keeps its marks.
    if (!item.draft && marks && 2 * marks.spans.length > marks.of.draft?.length) {
      remember(Object.assign(item, { draft: marks.spans, made: marks.of.made }));
      if (marks.spans.length === marks.of.draft.length) marks.of.draft = undefined;
    }
    return item;
  }
  function withdraw() {
    if (entities && current?.draft)
      marks = { of: current, text: current.input, spans: current.draft };
    if (marks) [marks.spans, marks.text] = [carried(marks.spans, marks.text, box.value), box.value];
    turn++;
    current = null;
    showUnsaved();
    panel.clear();
    const text = "Its answer appears here, beside the stored examples that led to it.";
    fill(below, empty("Ask the model", text));
  }
  async function submit() {
    const asked = ++turn;
    panel.clear();
    fill(below, loading("Reading"));
    try {
      const given = await read();
      if (asked === turn) await show(itemFor(given));
      if (asked === turn && entities) below.scrollIntoView({ block: "nearest" });
    } catch (error) {
      if (asked === turn) fill(below, failure(error));
    }
  }
  const asking = form(".card.ask", submit, fields, h("button.primary", "Answer"));
  const box = asking.querySelector(BOXES);
  asking.addEventListener("input", withdraw);
  // A text that is being marked has keys of its own, and none of them may replace it.
  asking.addEventListener("submit", () =>
    entities ? box.blur() : document.activeElement.select?.(),
  );
  withdraw();

  function key(event) {
    const { key, target, ctrlKey, metaKey, altKey } = event;
    if (entities && box.value) return key !== "Enter" && panel.key(event);
    const pressing = key === " " && target.matches("button, summary");
    if (
      [...key].length === 1 &&
      !(current?.draft !== undefined || ctrlKey || metaKey || altKey || pressing)
    ) {
      box?.focus(); // The letter goes on into the box, and starts the next text.
      box?.select();
    }
  }
  const element = h(".stack", asking, unsaved, below);
  return { element, open: panel.again, changed: panel.changed, key };
}
