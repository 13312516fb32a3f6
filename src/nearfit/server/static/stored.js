// A stored example as a row, which can be corrected or erased.

import { read } from "./api.js";
import { erase, leave, store } from "./changes.js";
import { button, fill, h, slot } from "./dom.js";
import { editor } from "./editors.js";
import { labels, model, same, targetOf, teacherOf } from "./model.js";
import { KEYS } from "./picker.js";
import { about } from "./seen.js";
import { storedView, targetView } from "./show.js";

const WHOLE = "This text is partly marked. Once it is saved, its other words are no entities.";

/**
 * `sent` gets the promise of each change's reply. `advice` goes below a suspect, and so a change
 * that is made in sight of it settles the doubt.
 */
export function storedRow(item, sent, advice) {
  const { example } = item;
  const drawer = h(".drawer");
  function close() {
    delete item.draft;
    fill(drawer);
  }
  function cancel() {
    close();
    drawer.dispatchEvent(new Event("cancel", { bubbles: true }));
  }
  function act(change) {
    const draft = item.draft;
    close();
    const reply = change();
    reply.then((saved) => saved || Object.assign(item, { draft, refused: true }));
    sent(reply);
    return true;
  }
  function save(target, made) {
    const asItIs = same(target, targetOf(example)) && !example.partial;
    return act(() => (asItIs ? leave(item) : store(item, target, made, !!advice)));
  }
  async function edit(asked) {
    const place = slot();
    const foot = h(".line", button("", cancel, "Cancel"), example.partial && h("p.hint", WHOLE));
    let controls;
    const onkeydown = (event) => controls?.key(event) && event.preventDefault();
    fill(drawer, h(".stack", { tabindex: -1, onkeydown }, place.element, foot));
    if (asked) drawer.firstChild.focus();
    await place.load("Finding likely labels", async () => {
      const many = model.task !== "entities" && labels.size > KEYS;
      const likely = many && (await read(`page/likely/${example.id}`)).scores;
      controls = editor({
        item,
        target: targetOf(example),
        likely,
        save,
        stored: true,
        keys: true,
      });
      return controls.element;
    });
  }
  function askToErase() {
    const yes = button(".danger", () => act(() => erase(item)), "Erase for good");
    const warning = h("span.grow", "Its copies go too, and its history. This cannot be undone.");
    fill(drawer, about(h(".line.wrap", warning, yes, button("", cancel, "Cancel")), yes));
  }
  const history = h("a.quiet", { href: `#history?id=${example.id}`, title: "Its history" });
  fill(history, [`#${example.id}`, example.key].filter(Boolean).join(" · "));
  const mark = teacherOf(example) && h("span.quiet", `model-labelled by ${teacherOf(example)}`);
  if (item.draft !== undefined) edit(false);
  const row = h(
    "li",
    h(
      ".stored",
      h(".words", storedView(example)),
      h(".line.wrap", targetView(targetOf(example)), history, mark),
      h(".line", button(".plain", edit, "Change"), button(".plain", askToErase, "Erase")),
    ),
    advice,
    drawer,
  );
  return about(row, `${item.subject} ${example.version}`);
}

export const isBeingEdited = (list) => !!list.querySelector(".drawer:not(:empty)");
