// @ts-check
// Whether each agent is getting better: its failure rate as a line, and each change in words.

import { agentTag } from "./agent.js";
import { lineChart, timeFormat } from "./charts.js";
import { h } from "./dom.js";
import { card, count, counted, empty, link, percent, time } from "./parts.js";

/** @typedef {import("./bodies").Stretch} Stretch */

const TITLE = "Episodes with a failure";
const CHANGES_TOLD = 3;
/** @type {Partial<Record<import("./bodies").Step, [mark: string, tone: string, verb: string]>>} */
const STEPS = {
  canary: ["canary", "warn", "became a canary"],
  live: ["promoted", "good", "went live"],
  rollback: ["rolled back", "bad", "was rolled back"],
};

/** A card for each agent. @param {import("./bodies").Timeline} timeline */
export function failureRates({ stretches, period_seconds }) {
  if (!stretches.length) return card(TITLE, empty("No episode has been mined yet."));
  const cards = [...Map.groupBy(stretches, (it) => it.agent)].map(([agent, own]) =>
    card([TITLE, agentTag(agent)], inWords(own), chart(agent, own, period_seconds)),
  );
  return [
    h("div.columns.rates", {}, cards),
    h(
      "p.muted",
      {},
      "Each point is the share of mined episodes in which a failure was found, with its 95% interval. ",
      "Traffic changes too, so a promotion's own page has the fair comparison.",
    ),
  ];
}

/** @param {Stretch[]} stretches */
function inWords(stretches) {
  const changes = stretches.map((_, index) => change(stretches, index)).filter(Boolean);
  if (changes.length) return changes.slice(-CHANGES_TOLD).reverse().map((it, index) => h(index ? "p.muted" : "p", {}, it));
  const [first] = stretches;
  return h("p", {}, `A failure was found in ${share(first)}. Nothing has been promoted yet, so there is no change to show.`);
}

/** @param {import("./bodies").Failures} failures */
function share({ failed, mined, rate }) {
  return `${count(failed)} of ${counted(mined, "episode")} (${percent(rate?.value)})`;
}

/** What followed the release that began a stretch. @param {Stretch[]} stretches @param {number} index */
function change(stretches, index) {
  const after = stretches[index];
  const { at, step, checkpoint } = after.began_with ?? {};
  const verb = step && STEPS[step]?.[2];
  if (!at || !verb) return null;
  const event = [checkpoint && link(checkpoint), ` ${verb} on `, time(at)];
  if (step === "canary") return index === stretches.length - 1 && [event, ". Its page compares it with what is live."];
  // A canary's traffic had two answerers, so it is on neither side.
  const before = stretches.slice(0, index).findLast((it) => !it.has_canary);
  const previous = stretches[index - 1].began_with;
  const endsItsCanary = step === "rollback" && previous?.step === "canary" && previous.checkpoint === checkpoint;
  if (!after.rate) return [event, ". No episode from after that has been mined."];
  if (!before?.rate || endsItsCanary) return [event, `. After that, a failure was found in ${share(after)}.`];

  const [was, is] = [before.rate, after.rate];
  const span = `from ${percent(was.value)} to ${percent(is.value)} when `;
  const counts = `: ${count(before.failed)} of ${counted(before.mined, "episode")} before, and ${count(after.failed)} of ${count(after.mined)} after.`;
  if (is.interval[1] < was.interval[0]) return [h("strong.good", {}, "Better. "), `Failures fell ${span}`, event, counts];
  if (is.interval[0] > was.interval[1]) return [h("strong.bad", {}, "Worse. "), `Failures rose ${span}`, event, counts];
  return [h("strong", {}, "No clear change. "), `Failures went ${span}`, event, counts, " That could be chance."];
}

/** @param {string} agent @param {Stretch[]} stretches @param {number} periodSeconds */
function chart(agent, stretches, periodSeconds) {
  const formatX = timeFormat(periodSeconds);
  const starts = stretches.map(({ began_with }) => (began_with ? Date.parse(began_with.at) : undefined));
  const series = stretches.map(({ points, has_canary }, index) => ({
    tone: has_canary ? "warn" : "accent",
    from: starts[index],
    until: starts[index + 1],
    points: points.map((it) => ({
      x: Date.parse(it.at),
      y: it.rate?.value ?? null,
      interval: it.rate?.interval,
      title: `${formatX(Date.parse(it.at))}: ${it.failed} of ${it.mined}`,
    })),
  }));
  // Episodes expire, and releases do not.
  const firstShown = Math.max(1, series.findIndex((it) => it.points.length));
  const marks = stretches.slice(firstShown).flatMap(({ began_with }) => {
    const [text, tone] = (began_with && STEPS[began_with.step]) ?? [];
    return began_with && text && tone ? [{ x: Date.parse(began_with.at), text, tone }] : [];
  });
  const label = `The share of the episodes of ${agent} with a failure, over time`;
  return series.some((it) => it.points.length) && lineChart({ label, series, marks, formatX, formatY: percent });
}
