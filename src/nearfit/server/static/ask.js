// The first view: give one input. No key stores anything here, since the next text may be typed.

import { answerPanel } from "./answer.js";
import { empty, failure, field, fill, form, h, loading } from "./dom.js";
import { model, uploaded } from "./model.js";
import { newKey } from "./outbox.js";

function textBox(placeholder) {
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }
  return h("textarea", { rows: 2, required: true, dir: "auto", placeholder, onkeydown });
}

function vector(text) {
  const numbers = text
    .split(/[\s,;[\]]+/)
    .filter(Boolean)
    .map(Number);
  if (numbers.every(Number.isFinite)) return numbers;
  throw new Error("A vector holds only numbers, parted by commas or spaces.");
}

/** The controls for an input, and a way to read it from them. */
function controls() {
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
  const panel = answerPanel({ echo: model.input === "image" });
  const below = h("div");
  let turn = 0;

  function withdraw() {
    turn++;
    panel.clear();
    const text = "Its answer appears here, beside the stored examples that led to it.";
    fill(below, empty("Ask the model", text));
  }
  async function submit() {
    const own = ++turn;
    fill(below, loading("Reading"));
    try {
      const item = { subject: newKey(), ...(await read()) };
      if (own !== turn) return;
      fill(below, panel.element);
      await panel.show(item);
    } catch (error) {
      if (own === turn) fill(below, failure(error));
    }
  }
  const asking = form(".card.ask", submit, fields, h("button.primary", "Answer"));
  const box = asking.querySelector("textarea");
  asking.addEventListener("input", withdraw);
  asking.addEventListener("submit", () => document.activeElement.select?.());
  withdraw();

  function key(event) {
    const { key, target, ctrlKey, metaKey, altKey } = event;
    if (model.task === "entities" && key !== "Enter" && panel.key(event)) return true;
    const pressing = key === " " && target.matches("button, summary");
    if ([...key].length === 1 && !(panel.hasDraft() || ctrlKey || metaKey || altKey || pressing)) {
      box?.focus(); // The letter goes on into the box, and starts the next text.
      box?.select();
    }
  }
  return { element: h(".stack", asking, below), open: panel.again, changed: panel.changed, key };
}
