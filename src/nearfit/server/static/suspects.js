// Review the stored labels that the rest of the memory disagrees with. A row that is dealt with
// keeps its place, so that no other comes under the pointer.

import { query, read } from "./api.js";
import { itemOf, leave, store } from "./changes.js";
import { button, empty, fill, h, slot } from "./dom.js";
import { evidenceList } from "./evidence.js";
import { touches } from "./history.js";
import { model, targetOf } from "./model.js";
import { marked, percent, targetView } from "./show.js";
import { isBeingEdited, storedRow } from "./stored.js";

const PAGE = 50;

function suspectRow(suspect) {
  const [item, better] = [itemOf(suspect), targetOf(suspect.suggestion)];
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
  const accept = () => sent(store(item, better, [], true));
  const keep = () => sent(leave(item));
  const twin = suspect.reason === "contradiction";
  const { evidence } = suspect.suggestion;
  const why = h("div");
  const ontoggle = () => fill(why, evidenceList(evidence));
  const advice = h(
    ".advice",
    h(
      ".line.wrap",
      twin ? "A newer copy of this input overrules it with" : "Its neighbours suggest",
      targetView(better),
      h("span.quiet.grow", !twin && `doubt ${percent(suspect.doubt)}`),
      outcome,
      button(".primary", accept, "Accept"),
      button("", keep, "Leave it"),
    ),
    twin && h("p.hint", "If you leave it, its answer counts again, and not the copy's."),
    model.task === "entities" && marked(suspect.text, better),
    evidence.length > 0 && h("details", { ontoggle }, h("summary", "Evidence"), why),
  );
  const row = storedRow(item, sent, advice);
  const neighbours = evidence.map(({ id }) => id);
  /** Only its place is kept. */
  function erased() {
    row.style.minHeight = `${row.offsetHeight}px`;
    settle("Erased");
    fill(row, outcome);
  }
  return { row, settle, erased, neighbours, copy: twin && neighbours[0] };
}

export function suspectsView() {
  const list = slot();
  let rows = new Map();

  const check = () =>
    list.load("Checking each example against its neighbours", async () => {
      const [byId, listed, end] = [new Map(), h("ol.rows"), slot()];
      async function more() {
        // Those that were dealt with have left the server's list, and others may have too.
        const offset = Math.max(
          0,
          listed.querySelectorAll(":scope > :not(.pending)").length - PAGE,
        );
        const limit = byId.size ? 2 * PAGE : PAGE;
        const { suspects } = await read(`suspects?${query({ offset, limit })}`);
        for (const suspect of suspects.filter(({ id }) => !byId.has(id))) {
          byId.set(suspect.id, suspectRow(suspect));
          listed.append(byId.get(suspect.id).row);
        }
        return (
          suspects.length === limit && button("", () => end.load("Checking", more), "Show more")
        );
      }
      fill(end.element, await more());
      rows = byId;
      const again = button("", check, "Check again");
      if (!byId.size) return empty("Nothing looks wrong", "No stored label is in doubt.", again);
      const head = h(".line", h("h2.grow", "Suspects, the most doubtful first"), again);
      return h("section.card", head, listed, end.element);
    });

  function changed({ entry, reply, foreign }) {
    if (entry && (entry.undoes || !reply || !entry.subject)) return check();
    if (foreign?.kind.endsWith("label")) return check();
    if (entry?.address === "page/confirmations") {
      return rows.get(rows.get(entry.body.id)?.copy)?.settle("Overruled now");
    }
    const ids = foreign?.examples.map(({ id }) => id) ?? reply.ids ?? reply.erased;
    const unlisted = (id) => !ids.includes(id) && touches(foreign, id);
    if (foreign && [...rows.keys()].some(unlisted)) return check();
    const erasure = foreign?.kind === "remove" || entry?.method === "DELETE";
    for (const [id, { row, settle, erased, neighbours }] of rows) {
      if (erasure && ids.includes(id)) erased();
      else if (row.inert || isBeingEdited(row)) continue;
      else if (ids.includes(id)) settle(`Changed by ${foreign?.by ?? "someone else"}`);
      else if (neighbours.some((n) => ids.includes(n))) settle("A neighbour has changed");
    }
  }
  return { element: list.element, open: check, changed };
}
