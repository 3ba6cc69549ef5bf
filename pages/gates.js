// Each gate's effects and intervals, drawn by slice.

import { intervalPlot } from "./charts.js";
import { h } from "./dom.js";
import { capital, count, decimal, prose, stackedTable, tag, toneOf } from "./parts.js";

/** These are ratios, so 1 is no change. */
const RATIOS = ["length", "cost", "latency"];

/** The tests that must be passed by evidence. In the others, evidence is of harm. */
const seeksProof = ({ name }) => name === "gain" || name.startsWith("protected ");

/** @param {any} measure */
function limitOf(measure) {
  const { name, e_value, threshold } = measure;
  if (threshold == null) return h("span.muted", {}, "none");
  if (e_value == null) return `${threshold < 0 ? "at least" : "at most"} ${RATIOS.includes(name) ? "×" : ""}${decimal(threshold)}`;
  const evidence = e_value >= 1000 ? "1,000+" : e_value.toFixed(e_value < 10 ? 1 : 0);
  return [`${seeksProof(measure) ? "passes" : "blocks"} at evidence ${count(Math.round(threshold))}`, h("span.muted", {}, ` (has ${evidence})`)];
}

/** @param {any[]} measures */
export function measuresOf(measures) {
  const drawn = measures.filter((it) => it.effect != null);
  const plot = (it) => {
    const tone = it.outcome === "passed" ? "accent" : toneOf(it.outcome);
    const limit = it.e_value == null ? it.threshold : null;
    return RATIOS.includes(it.name) ? intervalPlot(it, [0, Math.max(2, limit)], 1, tone, limit) : intervalPlot(it, [-1, 1], 0, tone, limit);
  };
  const amount = (value) => (Math.abs(value) >= 20 ? value.toFixed(0) : decimal(value));
  const effect = ({ name, effect, interval }) => [
    `${RATIOS.includes(name) ? "×" : effect > 0 ? "+" : ""}${decimal(effect)}`,
    interval && h("span.muted", {}, ` (${interval.map(decimal).join(" to ")})`),
  ];
  const columns = [
    ["Measure", (it) => [h("span", { title: it.reason }, it.name), it.outcome !== "passed" && [" ", tag(it.outcome)]], "measure"],
    ["Effect and interval", plot, "interval"],
    ["Effect", effect, "effect"],
    ["Before → after", (it) => it.incumbent != null && it.candidate != null && `${amount(it.incumbent)} → ${amount(it.candidate)}`, "change"],
    ["Limit", limitOf, "limit"],
    ["Sample", (it) => count(it.sample_size), "number"],
  ];
  const shown = drawn.length > 0 && stackedTable(columns, drawn);
  if (shown) shown.classList.add("measures");
  return shown;
}

/** @param {any} verdict */
export function gatesOf({ gates }) {
  // Older verdicts gave the size of the sample as if it were the number of wins.
  const isMisleading = (gate, outcome, [gain]) => gate === "improvement" && outcome !== "undecided" && !gain?.wins;
  return gates.map(({ gate, outcome, reason, measures }) => [
    h("h3", {}, capital(gate), " ", tag(outcome)),
    !isMisleading(gate, outcome, measures) && h("p.muted", {}, prose(capital(reason))),
    gate !== "sanity" && measuresOf(measures),
  ]);
}
