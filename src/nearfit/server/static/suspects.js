// Review the stored labels that the rest of the memory disagrees with. A row that is dealt with
// keeps its place, so that no other comes under the pointer.

import { query, read } from "./api.js";
import { itemOf, leave, store } from "./changes.js";
import { button, empty, fill, h, slot } from "./dom.js";
import { evidenceList } from "./evidence.js";
import { touches } from "./history.js";
import { model, outputNamed, targetOf, teacherOf } from "./model.js";
import { marked, percent, targetView } from "./show.js";
import { isBeingEdited, storedRow } from "./stored.js";

const PAGE = 50;

const keyOf = ({ id, output = "" }) => `${id} ${output}`;

/** An example has a row for each output that is in doubt. They share its item. */
function suspectRow(suspect, item) {
  const output = outputNamed(suspect.output);
  const better = targetOf(suspect.suggestion, output);
  const outcome = h("span.quiet.outcome");
  function settle(text) {
    row.classList.add("pending");
    row.inert = true;
    fill(outcome, text);
  }
  async function sent(reply) {
    settle("Saving");
    fill(outcome, (await reply) ? "Saved" : "Not saved");
  }
  const accept = () => sent(store(item, output, better, [], true));
  const keep = () => sent(leave(item, output));
  const twin = suspect.reason === "contradiction";
  const { evidence } = suspect.suggestion;
  const why = h("div");
  const ontoggle = () => fill(why, evidenceList(evidence, output));
  const advice = h(
    ".advice",
    h(
      ".line.wrap",
      twin ? "A newer copy of this input overrules it with" : "Its neighbours suggest",
      targetView(better, output),
      h("span.quiet.grow", !twin && `doubt ${percent(suspect.doubt)}`),
      outcome,
      button(".primary", accept, "Accept"),
      button("", keep, "Leave it"),
    ),
    twin && h("p.hint", "If you leave it, its answer counts again, and not the copy's."),
    model.task === "entities" && marked(suspect.text, better),
    evidence.length > 0 && h("details", { ontoggle }, h("summary", "Evidence"), why),
  );
  const row = storedRow(item, sent, advice, [output]);
  const neighbours = evidence.map(({ id }) => id);
  /** Only its place is kept. */
  function erased() {
    row.style.minHeight = `${row.offsetHeight}px`;
    settle("Erased");
    fill(row, outcome);
  }
  return { item, output, row, settle, erased, neighbours, copy: twin && neighbours[0] };
}

export function suspectsView() {
  const list = slot();
  let rows = new Map();

  const check = () =>
    list.load("Checking each example against its neighbours", async () => {
      const [byKey, listed, end] = [new Map(), h("ol.rows"), slot()];
      async function more() {
        // Those that were dealt with have left the server's list, and others may have too.
        const offset = Math.max(
          0,
          listed.querySelectorAll(":scope > :not(.pending)").length - PAGE,
        );
        const limit = byKey.size ? 2 * PAGE : PAGE;
        const { suspects } = await read(`suspects?${query({ offset, limit })}`);
        for (const suspect of suspects.filter((other) => !byKey.has(keyOf(other)))) {
          const sibling = [...byKey.values()].find(({ item }) => item.id === suspect.id);
          const shared = sibling?.item.version === suspect.version && sibling.item;
          const made = suspectRow(suspect, shared || itemOf(suspect));
          byKey.set(keyOf(suspect), made);
          listed.append(made.row);
        }
        return (
          suspects.length === limit && button("", () => end.load("Checking", more), "Show more")
        );
      }
      fill(end.element, await more());
      rows = byKey;
      const again = button("", check, "Check again");
      if (!byKey.size) return empty("Nothing looks wrong", "No stored label is in doubt.", again);
      const head = h(".line", h("h2.grow", "Suspects, the most doubtful first"), again);
      return h("section.card", head, listed, end.element);
    });

  function changed({ entry, reply, foreign }) {
    if (entry && (entry.undoes || !reply || !entry.subject)) return check();
    if (foreign?.kind.endsWith("label")) return check();
    // A person's answer for one output takes the place of all that a teacher gave.
    for (const { item, output, row, settle } of entry?.output ? rows.values() : []) {
      const dropped = item.subject === entry.subject && output.name !== entry.output;
      if (dropped && teacherOf(item.example) && !row.inert) settle("No longer stored");
    }
    if (entry?.address === "page/confirmations") {
      const rowOf = (id) => rows.get(keyOf({ id, output: entry.output }));
      return rowOf(rowOf(entry.body.id)?.copy)?.settle("Overruled now");
    }
    const ids = foreign?.examples.map(({ id }) => id) ?? reply.ids ?? reply.erased;
    const unlisted = ({ item: { id } }) => !ids.includes(id) && touches(foreign, id);
    if (foreign && [...rows.values()].some(unlisted)) return check();
    const erasure = foreign?.kind === "remove" || entry?.method === "DELETE";
    for (const { item, output, row, settle, erased, neighbours } of rows.values()) {
      const ofAnother = entry?.output && entry.output !== output.name;
      if (erasure && ids.includes(item.id)) erased();
      else if (ofAnother || row.inert || isBeingEdited(row)) continue;
      else if (ids.includes(item.id)) settle(`Changed by ${foreign?.by ?? "someone else"}`);
      else if (neighbours.some((n) => ids.includes(n))) settle("A neighbour has changed");
    }
  }
  return { element: list.element, open: check, changed };
}
