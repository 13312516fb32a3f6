// The first view: give one input.

import { answerPanel } from "./answer.js";
import { empty, failure, field, fill, form, h } from "./dom.js";
import { dataUrl, model } from "./model.js";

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
    return [field("Choose or paste an image", picker), () => dataUrl(picker.files[0])];
  }
  if (model.input === "pair") {
    const boxes = [textBox(), textBox()];
    const fields = [field("First text", boxes[0]), field("Second text", boxes[1])];
    return [fields, () => boxes.map((box) => box.value)];
  }
  const text = model.input === "text";
  const box = textBox(text ? "Type or paste a text" : "0.12, -0.5, 1.7");
  return [field(text ? "Text" : "Vector", box), () => (text ? box.value : vector(box.value))];
}

export function askView() {
  const [fields, read] = controls();
  const panel = answerPanel({ echo: model.input === "image" });
  const below = h(
    "div",
    empty("Ask the model", "Its answer appears here, beside the stored examples that led to it."),
  );
  async function submit() {
    try {
      const input = await read();
      fill(below, panel.element);
      document.activeElement.blur(); // Keys now correct the answer.
      await panel.show(input);
    } catch (error) {
      fill(below, failure(error));
    }
  }
  const element = h(
    ".stack",
    form(".card.ask", submit, fields, h("button.primary", "Answer")),
    below,
  );
  return {
    element,
    open: panel.again,
    key: (event) => panel.element.isConnected && panel.key(event),
  };
}
