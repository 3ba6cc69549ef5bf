// @ts-check
// What the agents' own calls take, over time and by checkpoint.

import { agentTag } from "./agent.js";
import { get } from "./api.js";
import { lineChart, timeFormat } from "./charts.js";
import { h } from "./dom.js";
import { card, count, empty, heading, link, percent, prose, stackedTable, time } from "./parts.js";

/** @typedef {import("./bodies").CallFigures} CallFigures */
/** @typedef {import("./bodies").AnswererUsage & {tone: string | null}} Answerer */

/** The style sheet has a colour for each. */
const MOST_LINES = 6;
const UNKNOWN = "unknown";

/** @param {number} value */
const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
/** @param {number} value */
const money = (value) => value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
/** @param {number} milliseconds */
const duration = (milliseconds) => (milliseconds < 1000 ? `${milliseconds} ms` : `${compact(milliseconds / 1000)} s`);
/** @param {CallFigures} it */
const tokens = (it) => (it.mean_input_tokens == null ? null : it.mean_input_tokens + (it.mean_output_tokens ?? 0));

/** @type {[label: string, read: (figures: CallFigures) => number | null, format: (value: number) => string, leastStep: number][]} */
const CURVES = [
  ["Calls", (it) => it.calls, compact, 1],
  ["Errors", (it) => it.errors / it.calls, percent, 0.01],
  ["Tokens a call", tokens, compact, 1],
  ["Cost of 1,000 calls", (it) => (it.mean_cost == null ? null : 1000 * it.mean_cost), money, 0],
  ["Median latency", (it) => it.median_milliseconds, duration, 1],
];

/** @type {import("./parts.js").Column<Answerer>[]} */
const COLUMNS = [
  ["Answered by", name],
  ["Calls", ({ total }) => count(total.calls), "number"],
  ["Errors", ({ total }) => `${count(total.errors)} (${percent(total.errors / total.calls)})`, "number"],
  ["Tokens a call", ({ total }) => tokensInWords(total), "number"],
  ["Cost of 1,000 calls", ({ total }) => (total.mean_cost == null ? UNKNOWN : money(1000 * total.mean_cost)), "number"],
  ["Cost in all", ({ total }) => wholeCost(total), "number"],
  ["Median latency", ({ total }) => (total.median_milliseconds == null ? UNKNOWN : duration(total.median_milliseconds)), "number"],
  ["95th percentile", ({ total }) => (total.p95_milliseconds == null ? UNKNOWN : duration(total.p95_milliseconds)), "number"],
];

/** @param {import("./main.js").Visit} visit */
export async function usage({ agent }) {
  /** @type {import("./bodies").UsageReport} */
  const { agents, counted_at } = await get("usage", { agent });
  return [
    heading("Usage"),
    h("p.muted", {}, "The agent's own stored calls, without those that outrigger makes to learn. Counted at ", time(counted_at), "."),
    agents.length ? agents.map(ofAgent) : card(null, empty("No call has been recorded. Point the agent's base URL at the proxy.")),
  ];
}

/** @param {Answerer} answerer */
function name({ model, checkpoint, tone }) {
  const swatch = tone && h("span.swatch", { class: tone });
  return [swatch, checkpoint ? link(checkpoint) : "The base model", h("span.muted", {}, ` ${model ?? "(not named)"}`)];
}

/** @param {CallFigures} figures */
function tokensInWords({ mean_input_tokens, mean_output_tokens }) {
  if (mean_input_tokens == null || mean_output_tokens == null) return UNKNOWN;
  return `${count(Math.round(mean_input_tokens))} in, ${count(Math.round(mean_output_tokens))} out`;
}

/** @param {CallFigures} figures */
function wholeCost({ calls, errors, calls_with_tokens, mean_cost }) {
  if (mean_cost == null) return UNKNOWN;
  return `${calls_with_tokens < calls - errors ? "at least " : ""}${money(calls_with_tokens * mean_cost)}`;
}

/** @param {import("./bodies").AgentUsage} usage */
function ofAgent({ agent, period_seconds, answerers: all }) {
  const lastSeen = (/** @type {import("./bodies").AnswererUsage} */ it) => Date.parse(it.periods.at(-1)?.at ?? it.total.at);
  const latest = all.toSorted((one, other) => lastSeen(other) - lastSeen(one)).slice(0, MOST_LINES);
  const drawn = all.filter((it) => latest.includes(it));
  const answerers = all.map((it) => ({ ...it, tone: drawn.includes(it) ? `series-${drawn.indexOf(it)}` : null }));
  const charts = CURVES.map(([label, read, formatY, leastStep]) => {
    const series = answerers.flatMap(({ tone, periods }) => (tone ? [{ tone, points: pointsOf(periods, read, period_seconds) }] : []));
    if (!series.some(({ points }) => points.some((it) => it.y != null))) return null;
    const title = label === "Calls" ? `Calls in each ${periodInWords(period_seconds)}` : label;
    const chart = lineChart({ label: `${title}, over time`, height: 160, series, leastStep, formatX: timeFormat(period_seconds), formatY });
    return h("div", {}, h("h3", {}, title), chart);
  });
  return card(["Calls", agentTag(agent)], stackedTable(COLUMNS, answerers), h("div.columns.usage-curves", {}, charts), h("p.muted", {}, notes(all)));
}

/** A line breaks over a period in which another answered. @param {CallFigures[]} periods @param {(figures: CallFigures) => number | null} read @param {number} seconds */
function pointsOf(periods, read, seconds) {
  const numbers = periods.map((it) => Math.floor(Date.parse(it.at) / 1000 / seconds));
  return periods.flatMap((it, index) => {
    const point = { x: Date.parse(it.at), y: read(it) };
    return numbers[index] - numbers[index - 1] > 1 ? [{ ...point, y: null }, point] : [point];
  });
}

/** @param {number} seconds */
function periodInWords(seconds) {
  /** @type {[number, string][]} */
  const units = [[86400, "day"], [3600, "hour"], [60, "minute"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "second"];
  return seconds === size ? unit : `${seconds / size} ${unit}s`;
}

/** @param {import("./bodies").AnswererUsage[]} answerers */
function notes(answerers) {
  const tables = [...new Set(answerers.flatMap((it) => (it.priced_by ? [`\`[${it.priced_by}]\``] : [])))];
  const uncounted = answerers.reduce((sum, { total }) => sum + total.calls - total.calls_with_tokens, 0);
  const sentences = [
    tables.length ? `Costs are at the prices under ${tables.join(" and ")}, with no discount for cached tokens.` : "For costs, set `rollouts.input_price` and `output_price`.",
    uncounted > 0 && `Tokens and costs leave out the calls that came with no count of tokens: ${count(uncounted)}.`,
    "Latency runs to the end of the reply, and is known only for calls through the proxy.",
  ];
  return prose(sentences.filter(Boolean).join(" "));
}
