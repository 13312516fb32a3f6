// Read a person's files into inputs, and have those ranked.

import { call, query, read } from "./api.js";
import { field, form, h } from "./dom.js";
import { model, uploaded } from "./model.js";
import { newKey } from "./outbox.js";

const AT_ONCE = 64;
const CHARACTERS_AT_ONCE = 2_000_000;

function* batches(items) {
  let [batch, size] = [[], 0];
  for (const item of items) {
    const length = item.input.size ?? JSON.stringify(item.input).length;
    if (batch.length === AT_ONCE || (batch.length && size + length > CHARACTERS_AT_ONCE)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(item);
    size += length;
  }
  if (batch.length) yield batch;
}

/** Give those items that the memory does not hold, as when their answers were taken back. */
export async function notStored(items) {
  const missing = [];
  for (const batch of batches(items)) {
    const { stored } = await read("page/stored", { inputs: batch.map((item) => item.input) });
    missing.push(...batch.filter((_, n) => !stored[n]));
  }
  return missing;
}

/** Order items as `nearfit next` would. The first have a `reason`; blank ones are left out. */
export async function ranked(items, progress) {
  const whole = { queue: newKey(), total: items.length };
  let [first, order] = [0, []];
  for (const batch of batches(items)) {
    progress(first);
    const inputs = batch.map((item) => item.input);
    ({ order } = await call("POST", "page/ranking", { ...whole, first, inputs }));
    first += batch.length;
  }
  return order.map(({ row, reason, stands_for }) =>
    Object.assign(items[row], { reason, stands_for }),
  );
}

/** A form about a table's first rows. `answer` gets the columns, and whether there is a header. */
function question({ rows, may_have_header }, answer) {
  const columns = rows[0].map((_, n) => n);
  const option = (n) => h("option", { value: n + 1 }, `${n + 1}: ${rows[0][n]}`);
  const names = { pair: ["First text", "Second text"] }[model.input] ?? ["Input"];
  const selects = names.map(() => h("select", columns.map(option)));
  selects.forEach((select, n) => (select.selectedIndex = Math.min(n, columns.length - 1)));
  const header = h("input", { type: "checkbox" });
  const submit = () =>
    answer(columns.length > 1 ? selects.map((select) => select.value) : [], header.checked);
  return form(
    ".card.stack.question",
    submit,
    h("h2", "How is this file laid out?"),
    h(
      "table",
      rows.map((row) =>
        h(
          "tr",
          row.map((cell) => h("td", cell)),
        ),
      ),
    ),
    h(
      ".line.wrap",
      columns.length > 1 && selects.map((select, n) => field(names[n], select)),
      may_have_header && h("label.line.tick", header, "The first row names the columns"),
      h("button.primary", "Load it"),
    ),
  );
}

/** A form about a file that is not UTF-8. `answer` gets the encoding. */
function encodingQuestion(readings, answer) {
  const option = ({ encoding, name, sample }) =>
    h("option", { value: encoding }, `${sample} · ${name}`);
  const select = h("select", readings.map(option));
  return form(
    ".card.stack.question",
    () => answer(select.value),
    h("h2", "This file is not UTF-8"),
    h(
      ".ask",
      field("Choose the encoding that reads right", select),
      h("button.primary", "Load it"),
    ),
  );
}

/** Give the files' inputs, and a message for each that was left out. `show` gets any question. */
export async function readFiles(files, show) {
  const [pictures, skipped] = [[], []];
  if (model.input === "image") {
    for (const file of files) {
      await uploaded(file).then(
        (picture) => pictures.push(picture),
        (error) => skipped.push(error.message),
      );
    }
    return [pictures, skipped];
  }
  const asked = query({ name: files[0].name });
  let reply = await call("POST", `page/inputs?${asked}`, files[0]);
  if (reply.readings) {
    asked.set("encoding", await new Promise((got) => show(encodingQuestion(reply.readings, got))));
    reply = await call("POST", `page/inputs?${asked}`, files[0]);
  }
  if (reply.rows) {
    const [columns, header] = await new Promise((resolve) => {
      show(question(reply, (...given) => resolve(given)));
    });
    for (const column of columns) asked.append("column", column);
    asked.set("header", header);
    reply = await call("POST", `page/inputs?${asked}`, files[0]);
  }
  for (const name of reply.lacking ?? []) skipped.push(`The file has nothing for “${name}”.`);
  return [reply.inputs.map((input) => ({ input })), skipped];
}
