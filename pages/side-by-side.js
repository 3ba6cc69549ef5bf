// @ts-check
// Both checkpoints' replies to one task at a time, under the reference that scored them.

import { get, path } from "./api.js";
import { conversation, opening, rolloutOf } from "./conversation.js";
import { describe } from "./criteria.js";
import { fill, h } from "./dom.js";
import { strikeButton } from "./lessons.js";
import { button, capital, empty, link, percent, select, tag } from "./parts.js";
import { recall, remember } from "./place.js";

/** @typedef {import("./bodies").Pair} Pair */

const GROUPS = ["better", "worse", "the same", "unscored"];

/** @param {Pair} pair @returns {string} */
function groupOf({ incumbent, candidate }) {
  if (incumbent == null || candidate == null) return "unscored";
  return candidate > incumbent ? "better" : candidate < incumbent ? "worse" : "the same";
}

/** @param {import("./bodies").Verdict} verdict @param {() => Promise<void>} redraw */
export async function sideBySide({ candidate, pairs }, redraw) {
  const groups = Map.groupBy(pairs, groupOf);
  const names = GROUPS.filter((name) => groups.has(name));
  const body = h("div");
  const position = h("span.muted", { role: "status" });
  let shown = pairs.find((it) => it.task === recall("pair")) ?? pairs.find((it) => groupOf(it) === names[0]) ?? pairs[0];
  const group = () => groups.get(groupOf(shown)) ?? [];

  /** @param {Pair | undefined} pair */
  const show = async (pair) => {
    if (!pair) return;
    shown = pair;
    remember("pair", pair.task);
    const both = await get(path`verdicts/${candidate}/tasks/${pair.task}`).catch((error) => ({ error }));
    if (pair !== shown) return;
    fill(position, `${group().indexOf(pair) + 1} of ${group().length} · `, link(pair.task), ` · ${pair.slice.join(", ")}`);
    fill(body, both.error ? empty(capital(both.error.message)) : comparison(pair, both, redraw));
  };
  /** @param {number} by */
  const move = (by) => show(group()[group().indexOf(shown) + by]);

  const options = names.map((name) => /** @type {[string, string]} */ ([name, `${name} (${groups.get(name)?.length})`]));
  const chooser = select("Tasks on which it is", "group", options, groupOf(shown));
  const field = chooser.querySelector("select");
  field?.addEventListener("change", () => show(groups.get(field.value)?.[0]));
  await show(shown);
  return [h("div.row", {}, chooser, button("Next", () => move(1), { key: "j" }), button("Back", () => move(-1), { key: "k" }), position), body];
}

/**
 * @param {Pair} pair
 * @param {{task: {id: string, source: string, opening: object[], reference: object[]}, is_struck: boolean, incumbent: object[], candidate: object[]}} both
 * @param {() => Promise<void>} redraw
 */
function comparison(pair, { task, is_struck, ...rollouts }, redraw) {
  const first = task.opening.length;
  /** @param {"incumbent" | "candidate"} name @param {string} title */
  const side = (name, title) =>
    h(
      "div",
      {},
      h("h3", {}, `${title}: ${pair[name] == null ? "unscored" : percent(pair[name])}`),
      rollouts[name].length ? rollouts[name].map((it) => rolloutOf(it, first, describe)) : empty("Its rollouts are no longer stored."),
    );
  const remedy = task.source.startsWith("set ")
    ? h("span.muted", {}, "It is from one of your eval sets. If it is wrong, mend it in that file.")
    : strikeButton(task.id, is_struck, "Strike this reference", redraw);
  return [
    opening(task),
    h("div.columns", {}, side("incumbent", "Before"), side("candidate", "With this checkpoint")),
    h("h3", {}, "The reference, which is taken to be right", is_struck && [" ", tag("struck")]),
    conversation(task.reference, { first }),
    h("div.row", {}, remedy),
  ];
}
