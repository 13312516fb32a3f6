// Work through a file of unlabelled inputs, the least certain first.

import { answerPanel } from "./answer.js";
import { call, predict, query } from "./api.js";
import { button, empty, failure, field, fill, h, loading } from "./dom.js";
import { dataUrl, model } from "./model.js";
import { bar, count, number } from "./show.js";

const AT_ONCE = 64;
const CHARACTERS_AT_ONCE = 2_000_000;

/** A value has no probability, so it is as certain as its neighbours are of one mind. */
function certainty(answer) {
  if (answer.rung === "memory") return Infinity;
  if (model.task !== "score") return answer.score;
  return -answer.evidence.reduce((sum, { value }) => sum + (value - answer.value) ** 2, 0);
}

function* lots(items) {
  let [lot, size] = [[], 0];
  for (const item of items) {
    const own = JSON.stringify(item.input).length;
    if (lot.length === AT_ONCE || (lot.length && size + own > CHARACTERS_AT_ONCE)) {
      yield lot;
      [lot, size] = [[], 0];
    }
    lot.push(item);
    size += own;
  }
  if (lot.length) yield lot;
}

async function ranked(items, progress) {
  const found = [];
  for (const lot of lots(items)) {
    progress(found.length);
    const options = { evidence: model.task === "score" ? 5 : 0 };
    const answers = await predict(
      lot.map((item) => item.input),
      options,
    );
    found.push(
      ...lot.map((item, n) => [item, answers[n].no_answer ? null : certainty(answers[n])]),
    );
  }
  const usable = found.filter(([, sure]) => sure !== null);
  return usable.sort((a, b) => a[1] - b[1] || 0).map(([item]) => item);
}

async function readInputs(files, columns) {
  if (model.input === "image") return Promise.all(files.map(dataUrl));
  const address = query({ name: files[0].name });
  for (const name of columns.split(",")) if (name.trim()) address.append("column", name.trim());
  return (await call("POST", `page/inputs?${address}`, files[0])).inputs;
}

export function queueView() {
  const element = h(".stack");
  const head = h(".card.line.wrap");
  let items = []; // each is { input, done }
  let at = 0;

  const panel = answerPanel({
    echo: true,
    settled(item) {
      item.done = true;
      const ahead = items.findIndex((other, place) => place > at && !other.done);
      return go(ahead < 0 ? items.findIndex((other) => !other.done) : ahead);
    },
    undone(item) {
      item.done = false;
      if (items.includes(item)) return go(items.indexOf(item));
    },
  });

  async function go(place) {
    at = place;
    if (!items[at]) {
      const text = `The memory now holds the labels of ${count(items.length, "input")}.`;
      return fill(element, empty("All done", text, button(".primary", start, "Load another file")));
    }
    const done = items.filter((item) => item.done).length;
    fill(
      head,
      h("strong.place", `${number(at + 1)} of ${number(items.length)}`),
      h("span.line.grow", bar(done / items.length), h("span.quiet", `${number(done)} done`)),
      button("", () => step(-1), "Back ", h("kbd", "K")),
      button("", () => step(1), "Skip ", h("kbd", "J")),
      button("", () => rank(() => items), "Rank again ", h("kbd", "R")),
      button("", start, "Close"),
    );
    fill(element, head, panel.element);
    await panel.show(items[at].input, items[at]);
  }

  const step = (by) => go((at + by + items.length) % items.length);

  async function rank(source) {
    fill(element, loading("Reading"));
    try {
      const all = await source();
      const [done, open] = [true, false].map((state) => all.filter((item) => item.done === state));
      const say = (n) => fill(element, loading(`Ranking: ${number(n)} of ${number(open.length)}`));
      items = [...done, ...(await ranked(open, say))];
      if (!items.length) throw new Error("The file holds no inputs.");
      await go(done.length);
    } catch (error) {
      if (items.length)
        fill(
          element,
          failure(error, () => rank(source)),
        );
      else start(error);
    }
  }

  function start(error) {
    items = [];
    const images = model.input === "image";
    const columns = h("input", { placeholder: "Inferred if left empty" });
    const read = async (files) =>
      (await readInputs(files, columns.value)).map((input) => ({ input, done: false }));
    const picker = h("input", {
      type: "file",
      multiple: images,
      accept: images && "image/*",
      onchange: ({ target: { files } }) => files.length && rank(() => read([...files])),
    });
    const what = images ? "Choose images" : "Load a text file, a table or JSON Lines";
    const fields = [!images && field("Input columns", columns), field("File", picker)];
    fill(
      element,
      error instanceof Error && failure(error),
      empty(
        "Label what the model is least sure of",
        `${what}. Each answer that you confirm or correct is stored, and counts for the next.`,
        h(".line.wrap.loader", fields),
      ),
    );
  }

  function key(event) {
    if (!head.isConnected) return false;
    const action = { j: () => step(1), k: () => step(-1), r: () => rank(() => items) }[event.key];
    action?.();
    return action || panel.key(event);
  }
  start();
  return { element, key, open: () => head.isConnected && panel.again() };
}
