// @ts-check
// The one choice of agent, which holds on every page of a tab.

import { fill, h } from "./dom.js";
import { select } from "./parts.js";
import { forgetPlace, recall, remember } from "./place.js";

const KEY = "outrigger-agent";
/** @type {string[]} */
let agents = [];

/** Null for all agents. */
export const chosenAgent = () => sessionStorage.getItem(KEY) || null;

/** A link may name an agent. An address that Back returns to only names an earlier choice, so that is not taken. */
export function takeAgentFromLink() {
  const named = new URLSearchParams(location.search).get("agent");
  if (named != null && recall("agent") === undefined) sessionStorage.setItem(KEY, named);
}

/** Puts the choice in the address, so that a copied link shows the same. A place among another agent's rows is dropped. */
export function showAgentInAddress() {
  const agent = chosenAgent();
  if (recall("agent") !== agent) forgetPlace();
  remember("agent", agent);
  const address = new URL(location.href);
  if (agent) address.searchParams.set("agent", agent);
  else address.searchParams.delete("agent");
  history.replaceState(history.state, "", address);
}

/** @param {HTMLElement} holder @param {string[]} known @param {() => void} onChosen */
export function offerAgents(holder, known, onChosen) {
  const chosen = chosenAgent();
  const names = chosen && !known.includes(chosen) ? [...known, chosen] : known;
  const shown = holder.querySelector("select");
  const isCurrent = shown?.value === (chosen ?? "") && JSON.stringify(names) === JSON.stringify(agents);
  agents = names;
  // One that is in use must keep the focus.
  if (isCurrent) return;
  const options = names.map((name) => /** @type {[string, string]} */ ([name, name]));
  fill(holder, (names.length > 1 || chosen != null) && select("Agent", "agent", [["", "All agents"], ...options], chosen));
  const chooser = holder.querySelector("select");
  chooser?.addEventListener("change", () => {
    sessionStorage.setItem(KEY, chooser.value);
    onChosen();
  });
}

/** @param {{agent: string}} record */
export const isChosen = ({ agent }) => (chosenAgent() ?? agent) === agent;

/** Nothing where all traffic is that of the one unnamed agent. @param {string} agent */
export function agentTag(agent) {
  return (agents.length > 1 || agent !== "default") && [" ", h("span.agent", { title: "Its agent" }, agent)];
}

/** The same for a row, unless the list can hold only that agent's. @param {string} agent */
export function whose(agent) {
  return agents.length > 1 && agent !== chosenAgent() && agentTag(agent);
}
