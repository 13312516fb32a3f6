// How often the model was right about the inputs that people went on to label.

import { h } from "./dom.js";
import { number } from "./model.js";
import { bar, chip, count, share } from "./show.js";

const MOST_LABELS = 10;
const SAMPLES = {
  random_sample: ["Live accuracy", "Inputs that were drawn at random, as the Queue draws some."],
  biased_sample: [
    "Accuracy on a biased sample",
    "Corrections and other chosen inputs. They are mostly the hard ones, so this is not the true rate.",
  ],
};

const range = ({ interval: [low, high] }) => `${share(low)} to ${share(high)}`;
const time = (at) =>
  new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

function plot(points) {
  const floor = Math.floor(10 * Math.min(...points.map(({ interval }) => interval[0]))) / 10;
  const height = (value) => (value - floor) / (1 - floor);
  function column(point) {
    const [low, high] = point.interval.map(height);
    const title = `${share(point.accuracy)} (${range(point)}) of ${count(point.answers, "answer")}, until ${time(point.to)}`;
    const place = { "--low": low, "--high": high, "--value": height(point.accuracy) };
    return h(".point", { role: "img", title, ...place });
  }
  const axis = (selector, ...ends) => h(`.hint${selector}`, ends.map((end) => h("span", end)));
  return h(
    ".plot",
    axis(".heights", "100%", `${100 * floor}%`),
    h(".points", points.map(column)),
    axis(".times", time(points[0].from), time(points.at(-1).to)),
  );
}

function details({ labels, max_errors }, output) {
  const weakest = Object.entries(labels)
    .filter(([, row]) => row.accuracy < 1)
    .sort(([, a], [, b]) => a.interval[1] - b.interval[1])
    .slice(0, MOST_LABELS);
  const ofLabel = ([name, row]) => [
    chip(name, output),
    bar(row.accuracy),
    h("span", `${share(row.accuracy)} of ${number(row.answers)} (${range(row)})`),
  ];
  const ofLimit = (row) => [
    h("span", `${share(row.max_error)} allowed`),
    h("span", `${share(row.answered)} answered`),
    h(row.exceeded ? "strong.bad" : "span", `${share(row.error)} wrong (${range(row)})`),
  ];
  return [
    weakest.length > 0 && [h("h2", "The weakest labels"), h(".rates", weakest.map(ofLabel))],
    max_errors.length > 0 && [h("h2", "With max_error"), h(".rates", max_errors.map(ofLimit))],
  ];
}

function sampleCard(name, figures, output) {
  const [title, note] = SAMPLES[name];
  const basis = `${range(figures)}, on the last ${count(figures.answers, "answer")}. ${note}`;
  return h(
    `section.card.stack.${name}`,
    h(".figure", h("h2", title), h("strong", share(figures.accuracy)), h("p.hint", basis)),
    plot(figures.over_time),
    details({ ...figures, max_errors: name === "random_sample" ? figures.max_errors : [] }, output),
  );
}

const moveCard = ({ from, to, inputs, since }, output) =>
  h(
    "p.card.moved",
    h("strong.bad", "A label seems to have moved. "),
    [`Since ${time(since)}, ${count(inputs, "input")} answered as `, chip(from, output)],
    [" were labelled ", chip(to, output)],
    ". Suspects lists older examples that may need to follow.",
  );

export const liveCards = (live, output) =>
  live && [
    live.moved.map((move) => moveCard(move, output)),
    Object.keys(SAMPLES).map((name) => live[name] && sampleCard(name, live[name], output)),
  ];
