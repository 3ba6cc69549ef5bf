// Failure modes, with their trends and examples.

import { agentTag, isChosen, whose } from "./agent.js";
import { all, get, path } from "./api.js";
import { lineChart, sparkline, timeFormat } from "./charts.js";
import { excerptOf } from "./conversation.js";
import { h } from "./dom.js";
import { bar, capital, card, count, counted, empty, estimate, heading, link, percent, prose, short, table, tag } from "./parts.js";

/** Of each period's grouped episodes. @param {any} timeline @param {string} id */
function shares({ periods, modes }, id) {
  return periods.map(({ grouped }, index) => (grouped ? (modes[id]?.[index] ?? 0) / grouped : null));
}

export async function modes() {
  const items = (await all("modes")).filter(isChosen);
  const agents = [...new Set(items.map((it) => it.agent))];
  const timelines = new Map(await Promise.all(agents.map(async (agent) => [agent, await get("timeline", { agent })])));
  items.sort((one, other) => other.sources - one.sources || other.episodes - one.episodes);
  const most = Math.max(...items.map((it) => it.rate?.value ?? 0));
  const columns = [
    ["Failure mode", (it) => [link(it.id, it.name), whose(it.agent)]],
    ["Episodes", (it) => count(it.episodes), "number optional"],
    ["Share of episodes", (it) => [h("span.tight", {}, estimate(it.rate)), bar((it.rate?.value ?? 0) / most)]],
    ["Over time", (it) => sparkline(shares(timelines.get(it.agent), it.id)), "optional"],
    ["Last week", (it) => (it.trend ? tag(it.trend.direction) : "–"), "optional"],
    ["Rubric", (it) => (it.rubric ? link(it.rubric, "in use") : h("span.muted", {}, "none")), "optional tight"],
  ];
  return [
    heading("Failure modes"),
    h("p.muted", {}, "Counted on the training side. A source is a user, or else an episode, and each weighs the same in a share."),
    card(null, items.length ? table(columns, items) : empty("No failure mode yet. `outrigger run mine` finds failures, and `outrigger run draft` groups them.")),
  ];
}

/** @param {import("./main.js").Visit} visit */
export async function mode({ id }) {
  const it = await get(path`modes/${id}`);
  const timeline = await get("timeline", { agent: it.agent });
  const points = shares(timeline, id).map((y, index) => ({ x: Date.parse(timeline.periods[index].start), y }));
  const example = (excerpt) => [
    h("h3", {}, h("a", { href: path`/episodes/${excerpt.episode}#turn-${excerpt.turn}` }, excerpt.external_id ?? short(excerpt.episode))),
    excerptOf(excerpt),
  ];
  return [
    heading(it.name, it.trend && tag(it.trend.direction), agentTag(it.agent)),
    it.summary && h("p", {}, prose(it.summary)),
    it.fix && h("p", {}, h("strong", {}, "To try: "), prose(it.fix)),
    h("p", {}, h("a", { href: path`/episodes?mode=${id}` }, counted(it.episodes, "episode")), ` from ${counted(it.sources, "source")}: ${estimate(it.rate)} of episodes, with each source weighing the same.`),
    it.trend && h("p", {}, `In the last week ${estimate(it.trend.last_week)}, and before that ${estimate(it.trend.before)}.`),
    h("p", {}, it.rubric ? [link(it.rubric, "Its rubric"), " · ", h("a", { href: path`/lessons?mode=${id}` }, "Its lessons")] : "It has no rubric", ". ", it.note && h("span.muted", {}, prose(capital(it.note)))),
    points.length > 0 &&
      card("Share of training episodes", lineChart({ label: "Its share over time", height: 170, points, formatX: timeFormat(timeline.period_seconds), formatY: percent })),
    card("Examples", it.excerpts.length ? it.excerpts.map(example) : empty("Its episodes are no longer stored.")),
  ];
}
