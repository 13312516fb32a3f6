// The stored examples behind an answer, with the words that BERTScore matched.

import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { fieldsOf, model, targetOf, textsOf } from "./model.js";
import { bar, chip, storedView, targetView } from "./show.js";

const LEAST_SIMILARITY = 0.5; // Two words can be each other's best match and still be unlike.
const PAIRS_SHOWN = 4;
const SLIGHT = /^\P{L}*\p{sc=Latin}{0,3}\P{L}*$/u; // Such as "a" and "the", which match anything.

const cut = (letters, [start, end]) => letters.slice(start, end).join("");

function wordPairs(text, other, matches) {
  const [ours, theirs] = [[...text], [...other]];
  return matches
    .map((match) => ({ ...match, ours: cut(ours, match.word), theirs: cut(theirs, match.other) }))
    .filter((match) => match.similarity >= LEAST_SIMILARITY)
    .filter(({ ours, theirs }) => !SLIGHT.test(ours) && !SLIGHT.test(theirs));
}

async function showMatches(texts, example, place) {
  const pairs = textsOf(example).map((other, side) => [texts[side], other]);
  const { matches } = await call("POST", "page/matches", { pairs });
  const sides = matches.map((matched, side) => wordPairs(...pairs[side], matched));
  const stretch = ({ other: [start, end], ours, similarity }) => ({
    start,
    end,
    title: `matches “${ours}” at ${similarity.toFixed(2)}`,
  });
  const unlike = sides
    .flat()
    .filter(({ ours, theirs }) => ours.toLowerCase() !== theirs.toLowerCase())
    .sort((a, b) => b.similarity - a.similarity)
    .slice(0, PAIRS_SHOWN);
  fill(
    place,
    storedView(
      example,
      sides.map((side) => side.map(stretch)),
    ),
    unlike.length > 0 &&
      h(
        "p.pairs",
        unlike.map((m) => h("span", `${m.ours} ≈ ${m.theirs}`)),
      ),
  );
}

function row(example, output, texts) {
  const place = h("div", storedView(example));
  // The evidence is whole without its matches, so their failure is not shown.
  if (texts && textsOf(example).some(Boolean)) showMatches(texts, example, place).catch(() => {});
  const weight = example.weight.toFixed(2).replace("-", "−");
  const mention = "start" in example;
  const label = mention ? chip(example.label) : targetView(targetOf(example, output), output);
  return h(
    "li",
    h("div", label, " ", h("span.quiet", example.id ? `#${example.id}` : "in the taxonomy"), place),
    h(
      "div",
      h(`span.weight${example.weight < 0 ? ".against" : ""}`, bar(example.weight), weight),
      h("p.quiet", `similarity ${example.similarity.toFixed(2)}`),
    ),
  );
}

export const evidenceList = (evidence, output, texts) =>
  h(
    "ol.rows.evidence",
    evidence.map((example) => row(example, output, texts)),
  );

export function evidencePanel(item, answer, output) {
  const given = model.read_only ? [] : textsOf(fieldsOf(item));
  const texts = given.some(Boolean) && given;
  const entities = answer.rung === "memory" ? [] : (answer.entities ?? []);
  const groups = entities.map((entity, place) => {
    const list = h("div");
    // A long text has many entities, so each one's words are matched only when it is opened.
    const ontoggle = () =>
      list.hasChildNodes() || fill(list, evidenceList(entity.evidence, output, texts));
    const summary = h("summary", h("bdi", entity.text), " ", chip(entity.label));
    return h("details", { open: place === 0, ontoggle }, summary, list);
  });
  return h(
    "section.card",
    h(".line", h("h2.grow", "Evidence"), h("span.quiet", "weight in the answer")),
    groups.length ? groups : evidenceList(answer.evidence, output, texts),
    answer.evidence.length || groups.length
      ? texts && h("p.hint", h("u", "Underlined"), " words match the input's, by BERTScore.")
      : h("p.quiet", "No stored example had a say in this answer."),
  );
}
