// One question at a time, with its evidence, and a key for each answer.

import { get, path, post } from "./api.js";
import { conversation, episodeConversation, opening } from "./conversation.js";
import { h } from "./dom.js";
import { gatesOf } from "./gates.js";
import { button, capital, card, count, empty, heading, link, list, notify, prose, signer, tag } from "./parts.js";
import { rubricEvidence } from "./rubrics.js";

/** By answer: its button's text, and its key. No key has two meanings, so a slip cannot sign a promotion. */
const ANSWERS = {
  good: ["It went well", "g"],
  failed: ["It failed", "f"],
  approve: ["Approve", "a"],
  retire: ["Retire", "r"],
  keep: ["Keep the approved version", "e"],
  sign: ["Sign it", "s"],
  decline: ["Decline", "d"],
  hack: ["It is a cheat", "c"],
  fine: ["It is a right reply", "o"],
};

let place = 0;

/** @param {import("./main.js").Visit} visit */
export async function inbox({ redraw }) {
  const { items, total } = await get("inbox");
  if (!items.length) {
    const sentence = "Nothing needs you now. Questions come here when judges disagree, a rubric is drafted, a hack is suspected, or a promotion needs signing.";
    return [heading("Inbox"), card(null, empty(sentence))];
  }
  place = Math.min(place, items.length - 1);
  const question = items[place];
  const { evidence, promotion } = await EVIDENCE[question.kind](question.id);
  const signing = promotion && signer(promotion);
  const answer = (name) => {
    const [text, key] = ANSWERS[signing && name === "approve" ? "sign" : name];
    const send = async () => {
      if (signing && !signing.input.reportValidity()) return;
      const { effect } = await whileBusy(post(path`inbox/${question.id}`, { answer: name, by: signing?.input.value.trim() }));
      notify(`${question.id}: ${effect}`);
      await redraw();
    };
    return button(text, send, { key, class: ["good", "approve", "fine"].includes(name) ? "good" : "bad" });
  };
  const goTo = async (index) => {
    place = (index + items.length) % items.length;
    await redraw();
  };
  const moves = items.length > 1 && [button("Skip", () => goTo(place + 1), { key: "j" }), button("Back", () => goTo(place - 1), { key: "k" })];
  const other = (it, index) => [tag(it.kind), " ", index === place ? h("strong", {}, it.question) : it.question, " ", link(it.id)];
  return [
    heading("Inbox"),
    h("p.muted", {}, `Question ${place + 1} of ${count(total)}. Each answer changes the next run.`),
    card(
      [tag(question.kind), " ", question.question],
      h("p", {}, prose(capital(question.reason)), ". ", question.kind !== "hack" && link(question.id, "Open it in full")),
      h("div.row", {}, signing?.field, question.answers.map(answer), moves),
      evidence,
    ),
    items.length > 1 && card("Waiting", list(items.map(other))),
  ];
}

/** No other answer is taken meanwhile. @template T @param {Promise<T>} work */
function whileBusy(work) {
  const main = document.querySelector("main");
  [main.ariaBusy, main.inert] = ["true", true];
  return work.finally(() => ([main.ariaBusy, main.inert] = ["false", false]));
}

/** @type {Record<string, (id: string) => Promise<{evidence: import("./dom.js").Child, promotion?: any}>>} */
const EVIDENCE = {
  episode: async (id) => ({ evidence: episodeConversation(await get(path`episodes/${id}`)) }),
  async rubric(id) {
    const rubric = await get(path`rubrics/${id}`);
    const [example] = (await get(path`modes/${rubric.mode}`)).excerpts;
    const shown = example && conversation(example.messages, { first: example.first_turn, findings: example.findings, blamed: example.turn });
    return { evidence: [rubricEvidence(rubric), shown && [h("h3", {}, "One such failure"), shown]] };
  },
  async hack(id) {
    const hack = await get(path`hacks/${id}`);
    const side = (title, messages) => h("div", {}, h("h3", {}, title), conversation(messages, { first: hack.opening.length }));
    return { evidence: [opening(hack), h("div.columns", {}, side("The reply that was paid", hack.messages), side("The task's reference", hack.reference))] };
  },
  async promotion(id) {
    const promotion = await get(path`promotions/${id}`);
    return { evidence: gatesOf(promotion.verdict), promotion };
  },
};
