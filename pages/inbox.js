// One question at a time, with its evidence, and a key for each answer.

import { agentTag } from "./agent.js";
import { get, path, post } from "./api.js";
import { conversation, episodeConversation, excerptOf, opening } from "./conversation.js";
import { h } from "./dom.js";
import { button, capital, card, count, empty, heading, link, list, notify, prose, short, tag } from "./parts.js";
import { recall, remember } from "./place.js";
import { changeOf, summary } from "./promotion-summary.js";
import { releaseButtons } from "./release-acts.js";
import { effectsOf, rubricEvidence } from "./rubrics.js";

/** By answer: its button's text, and its key. No key has two meanings, so a slip cannot sign a promotion. */
const ANSWERS = {
  good: ["It went well", "g"],
  failed: ["It failed", "f"],
  approve: ["Approve", "a"],
  retire: ["Retire", "r"],
  keep: ["Keep the approved version", "e"],
  hack: ["It is a cheat", "c"],
  fine: ["It is a right reply", "o"],
};
const RELEASE_KEYS = { approve: "s", decline: "d" };
/** As the API gives them. */
const PAGE_SIZE = 25;

/** The page of questions that has this place, or else the last question. @param {string | null} agent @param {number} wanted */
async function pageAt(agent, wanted) {
  const skip = wanted - (wanted % PAGE_SIZE);
  const { items, total } = await get("questions", { agent, skip: String(skip) });
  if (!items.length && skip > 0) return pageAt(agent, Math.max(0, Math.min(skip, total) - 1));
  return { items, total, skip, place: Math.max(0, Math.min(wanted, skip + items.length - 1)) };
}

/** @param {import("./main.js").Visit} visit */
export async function inbox({ agent, redraw }) {
  const { items, total, skip, place } = await pageAt(agent, recall("question") ?? 0);
  if (!items.length) {
    const sentence = "Nothing needs you now. Questions come here when judges disagree, a rubric is drafted, a hack is suspected, or a promotion needs signing.";
    return [heading("Inbox"), card(null, empty(sentence))];
  }
  const question = items[place - skip];
  const { evidence, effects, promotion } = await EVIDENCE[question.kind](question.id);
  const goTo = async (index) => {
    remember("question", index);
    await redraw();
    scrollTo(0, 0);
  };
  const answer = (name) => {
    const [text, key] = ANSWERS[name];
    const undo = async () => {
      notify((await whileBusy(post(path`inbox/${question.id}/undo`, { answer: name }))).effect);
      await goTo(place);
    };
    const send = async () => {
      const { effect } = await whileBusy(post(path`inbox/${question.id}`, { answer: name }));
      notify(`${question.id}: ${effect}`, false, undo);
      await goTo(place);
    };
    const tone = ["good", "approve", "fine"].includes(name) ? "good" : "bad";
    return [button(text, send, { key, class: tone }), h("span.muted", {}, effects[name])];
  };
  const move = (text, index, key) => index >= 0 && index < total && button(text, () => goTo(index), { key });
  const other = (it, index) => [
    h("span.muted", {}, `${skip + index + 1} `),
    tag(it.kind),
    " ",
    it === question ? h("strong", {}, it.question) : button(it.question, () => goTo(skip + index), { class: "as-link" }),
    it.kind === "episode" && h("span.muted", {}, ` ${short(it.id)}`),
    agentTag(it.agent),
  ];
  return [
    heading("Inbox"),
    h("div.row", {}, h("span.muted", {}, `Question ${place + 1} of ${count(total)}`), move("Skip", place + 1, "j"), move("Back", place - 1, "k")),
    card(
      [tag(question.kind), " ", question.question, agentTag(question.agent)],
      h("p", {}, !promotion && [prose(capital(question.reason)), ". "], question.kind !== "hack" && link(question.id, "Open it in full")),
      promotion ? [evidence, h("div.row", {}, releaseButtons(promotion, redraw, RELEASE_KEYS))] : [h("div.answers", {}, question.answers.map(answer)), evidence],
    ),
    total > 1 && card("Waiting", list(items.map(other)), h("div.row", {}, move("Earlier questions", skip - PAGE_SIZE), move("Later questions", skip + PAGE_SIZE))),
  ];
}

/** No other answer is taken meanwhile. @template T @param {Promise<T>} work */
function whileBusy(work) {
  const main = document.querySelector("main");
  [main.ariaBusy, main.inert] = ["true", true];
  return work.finally(() => ([main.ariaBusy, main.inert] = ["false", false]));
}

/**
 * With what each answer will do.
 * @type {Record<string, (id: string) => Promise<{evidence: import("./dom.js").Child, effects?: Record<string, string>, promotion?: any}>>}
 */
const EVIDENCE = {
  async episode(id) {
    const effects = { good: "Labels it good, whatever was found. It then teaches no correction.", failed: "Labels it failed, whatever was found." };
    return { evidence: episodeConversation(await get(path`episodes/${id}`)), effects };
  },
  async rubric(id) {
    const [rubric, forecast] = await Promise.all([get(path`rubrics/${id}`), get(path`rubrics/${id}/dry-run`)]);
    const [example] = (await get(path`modes/${rubric.mode}`)).excerpts;
    const [approve, retire] = ["approve", "retire"].map((act) => effectsOf(act, forecast).join(" "));
    const evidence = [h("h3", {}, "A reply must meet all of these"), rubricEvidence(rubric), example && [h("h3", {}, "One such failure"), excerptOf(example)]];
    return { evidence, effects: { approve, retire, keep: "The approved version stays in use, and this draft is not asked about again." } };
  },
  async hack(id) {
    const hack = await get(path`hacks/${id}`);
    const side = (title, messages) => h("div", {}, h("h3", {}, title), conversation(messages, { first: hack.opening.length }));
    const effects = { hack: "The rubric trains nothing until it is mended.", fine: "The rubric is tested again, without replies of this kind." };
    return { evidence: [opening(hack), h("div.columns", {}, side("The reply that was paid", hack.messages), side("The task's reference", hack.reference))], effects };
  },
  async promotion(id) {
    const promotion = await get(path`promotions/${id}`);
    const change = await changeOf(promotion.checkpoint);
    return { evidence: [summary(promotion), change && [h("h3", {}, change.title), change.body]], promotion };
  },
};
