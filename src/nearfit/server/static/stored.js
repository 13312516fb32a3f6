// A stored example as a row, which can be corrected or erased.

import { erase, leave, stateOf, store } from "./changes.js";
import { button, fill, h, slot } from "./dom.js";
import { editor, inTurns } from "./editors.js";
import { likelyFor, outputs, partOf, same, targetOf, teacherOf } from "./model.js";
import { KEYS } from "./picker.js";
import { about } from "./seen.js";
import { named, outputTitle, storedView, targetView } from "./show.js";

const WHOLE = "This text is partly marked. Once it is saved, its other words are no entities.";
const TAUGHT = "Once you save one of these answers, the teacher's others are dropped.";

/**
 * `sent` gets the promise of each change's reply. `advice` goes below a suspect, and so a change
 * that is made in sight of it settles the doubt. The row is about the outputs that are `shown`.
 */
export function storedRow(item, sent, advice, shown = outputs) {
  const { example } = item;
  const drawer = h(".drawer");
  const storedFor = (output) => partOf(targetOf(example), output);
  function close(dropped) {
    for (const output of dropped) stateOf(item, output).draft = undefined;
    fill(drawer);
  }
  function cancel() {
    close(shown);
    drawer.dispatchEvent(new Event("cancel", { bubbles: true }));
  }
  /** The drafts for other outputs stay, and come up again with the row. */
  function act(change, concerned = outputs) {
    const draft = item.draft;
    close(concerned);
    const reply = change();
    reply.then((saved) => saved || Object.assign(item, { draft, refused: true }));
    sent(reply);
    return true;
  }
  async function editorFor(output) {
    function save(target, made) {
      const asItIs = same(target, storedFor(output)) && !example.partial;
      const change = asItIs ? leave : () => store(item, output, target, made, !!advice);
      return act(() => change(item, output), [output]);
    }
    const many = output.task !== "entities" && output.labels.size > KEYS;
    const likely = many && (await likelyFor(example, output));
    const how = { likely, save, stored: true, keys: true };
    return editor({ item, output, target: storedFor(output), ...how });
  }
  async function edit(asked) {
    const place = slot();
    const hint = (example.partial && WHOLE) || (example.targets && teacherOf(example) && TAUGHT);
    const foot = h(".line", button("", cancel, "Cancel"), hint && h("p.hint", hint));
    let turns;
    const onkeydown = (event) => turns?.key(event) && event.preventDefault();
    fill(drawer, h(".stack", { tabindex: -1, onkeydown }, place.element, foot));
    if (asked) drawer.firstChild.focus();
    await place.load("Finding likely labels", async () => {
      const editors = await Promise.all(shown.map(editorFor));
      turns = inTurns(item, editors);
      const titled = ({ output, element }) => h(".stack", outputTitle(output), element);
      return h(editors.length > 1 ? ".outputs" : "div", editors.map(titled));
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
  if (shown.some((output) => partOf(item.draft, output) !== undefined)) edit(false);
  const targets = shown
    .filter((output) => storedFor(output) !== undefined)
    .map((output) => named(output, targetView(storedFor(output), output)));
  const row = h(
    "li",
    h(
      ".stored",
      h(".words", storedView(example)),
      h(".line.wrap", targets, history, mark),
      h(".line", button(".plain", edit, "Change"), button(".plain", askToErase, "Erase")),
    ),
    advice,
    drawer,
  );
  return about(row, [item.subject, example.version, ...shown.map(({ name }) => name)].join());
}

export const isBeingEdited = (list) => !!list.querySelector(".drawer:not(:empty)");
