// What the server's last answers were like, how often it is right, and how its teachers are doing.

import { read } from "./api.js";
import { withdraw } from "./changes.js";
import { button, empty, h, slot } from "./dom.js";
import { liveCards } from "./live.js";
import { model, number, ofOutput, outputs } from "./model.js";
import { about } from "./seen.js";
import { bar, chip, count, outputTitle, share } from "./show.js";

const figure = (name, value, note) =>
  h(".figure", h("h2", name), h("strong", share(value)), h("p.hint", note));

function failing({ asked, failed, recent }) {
  const tally = recent?.questions ? recent : { questions: asked + failed, failed };
  if (2 * tally.failed <= tally.questions) return null;
  const text = `It gave no usable answer to ${number(tally.failed)} of its last ${count(tally.questions, "input")}.`;
  return h(
    "p.bad",
    { role: "alert" },
    h("strong", text),
    " The log of the program that asks it says why.",
  );
}

function teacherCard([name, figures]) {
  const { asked, alone, failed, checked } = figures;
  const takeBack = () => withdraw(name);
  const checks = `By ${count(checked, "check")}. Allowed: ${share(figures.max_error)}.`;
  const basis = figures.audited
    ? `On ${count(figures.audited, "example")} by people.`
    : "At most: only its contradictions count.";
  const accuracies = [
    figure("Right alone", figures.own_accuracy, "An estimate."),
    figure("Teacher right", figures.teacher_accuracy, basis),
  ];
  const tokens = figures.tokens
    ? ` Tokens: ${number(figures.tokens)} spent, about ${number(figures.tokens_saved)} saved.`
    : "";
  const unanswered = failed ? ` It left ${number(failed)} unanswered.` : "";
  const card = h(
    "section.card.stack.teacher",
    h(
      ".line",
      h("h2.grow", "Teacher: ", h("bdi", name)),
      model.owner && button("", takeBack, "Take back its examples"),
    ),
    failing(figures),
    h(
      ".figures",
      figures.max_error ? figure("Checked error", figures.checked_error, checks) : accuracies,
      figure(
        "Asked",
        asked + alone ? asked / (asked + alone) : null,
        `${number(asked)} of ${count(asked + alone, "input")} so far.${unanswered}${tokens}`,
      ),
    ),
    figures.out_of_reach &&
      h("p.bad", "Even its surest answers disagree too often, so nearly every input is asked."),
  );
  return about(card, name);
}

function answersCard({ answers, alone, unfamiliar, labels }, output) {
  if (!answers) return empty("No answers yet", "Calls to /predict are summed up here.");
  const row = ([name, part]) => [
    chip(name, output),
    bar(part / labels[0][1]),
    h("span", share(part)),
  ];
  return h(
    "section.card.stack",
    h("h2", `The last ${count(answers, "answer")}`),
    h(
      ".figures",
      figure("Answered alone", alone, "Sure, and with no teacher."),
      figure("Unfamiliar", unfamiliar, "Unlike any stored example. About 5% is usual."),
    ),
    labels.length > 0 && [h("h2", "Labels"), h(".mix", labels.map(row))],
  );
}

function outputCards(traffic, output) {
  const figures = ofOutput(traffic, output);
  return [outputTitle(output), answersCard(figures, output), liveCards(figures.live, output)];
}

export function trafficView() {
  const place = slot();
  async function page() {
    const traffic = await read("page/traffic");
    const now = h(
      ".stack",
      Object.entries(traffic.teachers).map(teacherCard),
      outputs.map((output) => outputCards(traffic, output)),
    );
    return () => (now.isEqualNode(place.element.firstChild) ? place.element.firstChild : now);
  }
  const changed = () => place.element.isConnected && place.update("Counting", page);
  addEventListener("status", changed);
  return { element: place.element, open: () => place.load("Counting", page), changed };
}
