// The list of episodes, and one as a conversation.

import { agentTag, whose } from "./agent.js";
import { get, path, post } from "./api.js";
import { episodeConversation } from "./conversation.js";
import { h } from "./dom.js";
import { recordsWithId } from "./ids.js";
import { paged } from "./paging.js";
import { button, card, counted, decimal, heading, link, list, notify, prose, select, short, tag, time } from "./parts.js";

const STATES = ["failed", "good", "unknown", "unmined"];

/** With the place that a search matched, to which its link then goes. @param {any} row */
function opening({ id, agent, opening, matched }) {
  const href = path`/episodes/${id}` + (matched?.turn == null ? "" : `#turn-${matched.turn}`);
  const place = matched && (matched.turn == null ? `Its ${matched.place}` : `Turn ${matched.turn}, ${matched.place}`);
  const match = matched && h("p.finding.muted", {}, `${place}: `, matched.before, h("mark", {}, matched.text), matched.after);
  return [h("a", { href }, opening.trim() || short(id)), whose(agent), match];
}

/** @param {import("./main.js").Visit} visit */
export async function episodes({ agent, query: given }) {
  const query = { agent: given.get("mode") ? null : agent, ...Object.fromEntries(["text", "state", "mode"].map((key) => [key, given.get(key)])) };
  const [first, records] = await Promise.all([get("search/episodes", query), recordsWithId(query.text)]);
  const choices = (values) => [["", "any"], ...values.map((it) => [it, it])];
  const columns = [
    ["Opening", opening],
    ["State", (it) => tag(it.state)],
    ["Findings against it", (it) => it.kinds.join(", "), "optional"],
    ["Calls", (it) => it.calls, "number optional"],
    ["Last call", (it) => time(it.at), "optional"],
  ];
  const none = Object.values(query).some(Boolean)
    ? records
      ? "No episode has that text."
      : "No episode matches."
    : "No episode yet. Point the agent's base URL at the proxy, or add a log with `outrigger import FILE`.";
  return [
    heading("Episodes"),
    h(
      "form.row",
      { role: "search" },
      h("label.wide", {}, "Text", h("input", { type: "search", name: "text", value: query.text, placeholder: "words, a tool, a user or any id" })),
      select("State", "state", choices(STATES), query.state),
      query.mode && h("input", { type: "hidden", name: "mode", value: query.mode }),
      h("button.primary", {}, "Search"),
    ),
    query.mode && h("p.muted", {}, "Only those of ", link(query.mode, "one failure mode"), "."),
    records,
    card(null, await paged({ route: "search/episodes", query, first, columns, noun: "episode", none })),
  ];
}

/** @param {import("./main.js").Visit} visit */
export async function episode({ id, redraw }) {
  const it = await get(path`episodes/${id}`);
  const own = it.label?.source === "person" ? it.label.failed : null;
  const label = (text, key, failed, tone) => {
    const send = async () => {
      await post("labels", { episode: id, failed, was: own });
      notify("the next `mine` takes that in");
      await redraw();
    };
    return button(text, send, { key, class: tone, "aria-pressed": failed == null ? null : String(own === failed) });
  };
  const facts = [
    it.last_call_at && time(it.last_call_at),
    it.external_id && short(id),
    it.user && `user ${it.user}`,
    counted(it.calls, "call"),
    it.split && (it.split === "train" ? "training side" : "held out"),
    it.failure_score == null ? "no failure score yet" : `failure score ${decimal(it.failure_score)}`,
    it.label && `labelled by ${it.label.source === "person" ? "a person" : it.label.source}`,
    it.parent && [`${it.parent.relation} of `, link(it.parent.episode)],
  ];
  const feedback = ({ score, outcome, correction }) =>
    [outcome, score != null && `score ${score}`, correction && `correction: ${JSON.stringify(correction.tool_calls ?? correction.content)}`].filter(Boolean).join(", ");
  const audit = ({ rubric, passed, reason }) => [tag(passed == null ? "unscored" : passed ? "passed" : "failed"), " ", link(rubric), reason && ` ${reason}`];
  return [
    heading(`Episode ${it.external_id ?? short(id).replace("episode-", "")}`, it.label && tag(it.label.failed ? "failed" : "good"), agentTag(it.agent)),
    h("p.muted", {}, facts.filter(Boolean).map((fact, index) => [index > 0 && " · ", fact])),
    h("div.row", {}, label("It went well", "g", false, "good"), label("It failed", "f", true, "bad"), own != null && label("Take the label away", "u", null)),
    h("p.muted", {}, prose("A label outranks all that was found in it, from the next `mine` on, so its lessons may change. You can take it away again.")),
    card(null, episodeConversation(it)),
    it.feedback.length > 0 && card("Feedback", list(it.feedback.map(feedback))),
    it.audit.length > 0 && card("Under the rubrics in use", list(it.audit.map(audit))),
    it.plugin_errors.length > 0 && card("Plugins that failed on it", list(it.plugin_errors)),
  ];
}
