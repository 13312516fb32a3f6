// Review the stored labels that the rest of the memory disagrees with.

import { call } from "./api.js";
import { retarget } from "./changes.js";
import { button, empty, fill, h, slot } from "./dom.js";
import { evidenceList } from "./evidence.js";
import { model, targetOf } from "./model.js";
import { count, marked, percent, targetView } from "./show.js";
import { storedRow } from "./stored.js";

const MOST = 50;

function suspectRow(suspect, check) {
  const [old, better] = [suspect, suspect.suggestion].map(targetOf);
  const dismiss = () => {
    const list = row.parentNode;
    row.remove();
    if (list && !list.hasChildNodes()) fill(list, empty("All reviewed", "Check again for more."));
  };
  const accept = () => retarget(suspect.id, old, better, dismiss, check);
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
      !twin && button(".primary", accept, "Accept"),
      button("", dismiss, "Leave it"),
    ),
    model.task === "entities" && marked(suspect.text, better),
    evidence.length > 0 && h("details", { ontoggle }, h("summary", "Evidence"), why),
  );
  const row = storedRow(suspect, dismiss, check, advice);
  return row;
}

export function suspectsView() {
  const list = slot();
  const check = () =>
    list.load("Checking each example against its neighbours", async () => {
      const { suspects } = await call("GET", `suspects?limit=${MOST}`);
      const again = button("", check, "Check again");
      if (!suspects.length) {
        return empty(
          "Nothing looks wrong",
          "Every stored label agrees with its neighbours.",
          again,
        );
      }
      const found = `${count(suspects.length, "suspect")}, the most doubtful first`;
      return h(
        "section.card",
        h(".line", h("h2.grow", found), again),
        h(
          "ol.rows",
          suspects.map((suspect) => suspectRow(suspect, check)),
        ),
      );
    });
  return { element: list.element, open: check };
}
