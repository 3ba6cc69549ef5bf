// Messages as a conversation, with what was found at each turn.

import { h } from "./dom.js";
import { counted, decimal, link, tag } from "./parts.js";

const FOLDED_CHARS = 1500;

/** @param {any} content A string, or a list of parts. */
function textOf(content) {
  if (Array.isArray(content)) return content.map((part) => part?.text ?? `[${part?.type ?? "part"}]`).join("\n");
  return typeof content === "string" ? content : content == null ? "" : JSON.stringify(content);
}

/** @param {string} text */
function folded(text) {
  if (text.length <= FOLDED_CHARS) return h("div.text", {}, text);
  const rest = h("details", {}, h("summary", {}, `${counted(text.length - FOLDED_CHARS, "more character")}`), h("div.text", {}, text.slice(FOLDED_CHARS)));
  return [h("div.text", {}, text.slice(0, FOLDED_CHARS)), rest];
}

/** Its words and its calls. @param {any} message */
export function messageBody({ content, tool_calls }) {
  return [folded(textOf(content)), (tool_calls ?? []).map((call) => h("code.call", {}, `${call.function.name}(${call.function.arguments})`))];
}

/** @param {any} finding */
function findingOf({ kind, weight, quote, advice, overruled, basis, plugin }) {
  const standing = overruled ? `overruled by ${overruled}` : `weight ${weight > 0 ? "+" : ""}${weight.toFixed(1)}`;
  return h(
    "p.finding",
    { class: overruled ? "muted overruled" : weight > 0 ? "bad" : "good" },
    h("strong", {}, kind),
    quote && [" ", h("q", {}, quote)],
    h("span", {}, ` · ${basis}, ${standing}, by ${plugin.name}`),
    advice && h("span", {}, h("br"), `Advice: ${advice}`),
  );
}

/**
 * The messages before `foldBefore` are the prompt, and are folded away.
 * @param {any[]} messages
 * @param {{first?: number, findings?: any[], blamed?: (number | null)[], modes?: any[], foldBefore?: number, hasAnchors?: boolean}} [options]
 */
export function conversation(messages, { first = 0, findings = [], blamed = [], modes = [], foldBefore = 0, hasAnchors = false } = {}) {
  const turns = messages.map((message, index) => {
    const turn = first + index;
    return h(
      "li.turn",
      { id: hasAnchors && `turn-${turn}`, class: [message.role === "assistant" && "assistant", blamed.includes(turn) && "blamed"].filter(Boolean).join(" ") },
      h("span.role", {}, `${turn} · ${message.role}`),
      h(
        "div",
        {},
        messageBody(message),
        modes.filter((it) => it.turn === turn).map((it) => h("p.finding.bad", {}, h("strong", {}, "Failure mode: "), link(it.mode, it.name))),
        findings.filter((finding) => finding.turn === turn).map(findingOf),
      ),
    );
  });
  const fold = Math.min(foldBefore, ...[...findings, ...modes].map((it) => it.turn - first));
  return [
    fold > 0 && h("details", {}, h("summary", {}, `The prompt: ${counted(fold, "message")}`), h("ol.conversation", {}, turns.slice(0, fold))),
    h("ol.conversation", {}, turns.slice(Math.max(0, fold))),
  ];
}

/** The place of the last thing that a user said before `end`. @param {any[]} messages @param {number} [end] */
export function lastRequest(messages, end = messages.length) {
  return Math.max(0, messages.slice(0, end).findLastIndex((message) => message.role === "user"));
}

/** It marks the turns that its failure modes' examples mark, or else the one that is most blamed. @param {any} episode */
export function episodeConversation({ messages, findings, blamed_turn, modes, replies }) {
  const blamed = modes.length ? modes.map((it) => it.turn) : [blamed_turn];
  return conversation(messages, { findings, blamed, modes, hasAnchors: true, foldBefore: lastRequest(messages, replies[0]?.turn) });
}

/** @param {any} excerpt */
export function excerptOf({ messages, first_turn, findings, turn }) {
  return conversation(messages, { first: first_turn, findings, blamed: [turn] });
}

/** @param {any} task */
export function opening(task) {
  return conversation(task.opening, { foldBefore: lastRequest(task.opening) });
}

/** @param {any} rollout @param {number} first @param {(criterion: any) => string} describe */
export function rolloutOf({ transcript, scores }, first, describe) {
  const score = ({ value, criterion, reason }) =>
    h(
      "p.finding",
      {},
      tag(value == null ? "unscored" : value >= 0.5 ? "passed" : "failed"),
      ` ${describe(criterion)}`,
      value !== 1 && h("span", {}, ` · ${value > 0 ? `${decimal(value)}, ` : ""}${reason}`),
    );
  return [conversation(transcript, { first }), scores.map(score)];
}
