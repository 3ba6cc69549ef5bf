// Messages as a conversation, with what was found at each turn.

import { h } from "./dom.js";
import { counted, decimal, tag } from "./parts.js";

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
 * @param {{first?: number, findings?: any[], blamed?: number | null, foldBefore?: number}} [options]
 */
export function conversation(messages, { first = 0, findings = [], blamed = null, foldBefore = 0 } = {}) {
  const turns = messages.map((message, index) => {
    const turn = first + index;
    return h(
      "li.turn",
      { class: [message.role === "assistant" && "assistant", turn === blamed && "blamed"].filter(Boolean).join(" ") },
      h("span.role", {}, `${turn} · ${message.role}`),
      h(
        "div",
        {},
        folded(textOf(message.content)),
        (message.tool_calls ?? []).map((call) => h("code.call", {}, `${call.function.name}(${call.function.arguments})`)),
        findings.filter((finding) => finding.turn === turn).map(findingOf),
      ),
    );
  });
  const fold = Math.min(foldBefore, ...findings.map((finding) => finding.turn - first));
  return [
    fold > 0 && h("details", {}, h("summary", {}, `The prompt: ${counted(fold, "message")}`), h("ol.conversation", {}, turns.slice(0, fold))),
    h("ol.conversation", {}, turns.slice(Math.max(0, fold))),
  ];
}

/** The place of the last thing that a user said before `end`. @param {any[]} messages @param {number} [end] */
export function lastRequest(messages, end = messages.length) {
  return Math.max(0, messages.slice(0, end).findLastIndex((message) => message.role === "user"));
}

/** @param {any} episode */
export function episodeConversation({ messages, findings, blamed_turn, replies }) {
  return conversation(messages, { findings, blamed: blamed_turn, foldBefore: lastRequest(messages, replies[0]?.turn) });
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
