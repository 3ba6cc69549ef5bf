// Each gate's effects and intervals, drawn by slice.

import { intervalPlot } from "./charts.js";
import { h } from "./dom.js";
import { capital, decimal, prose, table, tag, toneOf } from "./parts.js";

/** These are ratios, so 1 is no change. */
const RATIOS = ["length", "cost", "latency"];

/** @param {any[]} measures */
export function measuresOf(measures) {
  const drawn = measures.filter((it) => it.effect != null);
  const plot = (it) => {
    const tone = it.outcome === "passed" ? "accent" : toneOf(it.outcome);
    return RATIOS.includes(it.name) ? intervalPlot(it, [0, 2], 1, tone) : intervalPlot(it, [-1, 1], 0, tone);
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
    ["Before → after", (it) => it.incumbent != null && it.candidate != null && `${amount(it.incumbent)} → ${amount(it.candidate)}`, "tight optional"],
    ["n", (it) => it.sample_size, "number optional"],
  ];
  const shown = drawn.length > 0 && table(columns, drawn);
  if (shown) shown.classList.add("measures");
  return shown;
}

/** @param {any} verdict */
export function gatesOf({ gates }) {
  return gates.map(({ gate, outcome, reason, measures }) => [
    h("h3", {}, capital(gate), " ", tag(outcome)),
    h("p.muted", {}, prose(capital(reason))),
    gate !== "sanity" && measuresOf(measures),
  ]);
}
