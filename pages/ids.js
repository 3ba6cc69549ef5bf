// @ts-check
// Finds the records whose ids the pages print.

import { get } from "./api.js";
import { h } from "./dom.js";
import { card, link, list, short } from "./parts.js";

/** As in `task-…3fa9c1`, "Task …3fa9c1", the digits alone, or a whole id. */
const PRINTED_ID = /^(?:([a-z]+)[- ])?(?:…|\.\.\.)?([0-9a-f]{6,32})$/;

/** Null unless the text is a part of some record's id. @param {string | null} text */
export async function recordsWithId(text) {
  const [, kind, part] = PRINTED_ID.exec(text?.trim().toLowerCase() ?? "") ?? [];
  /** @type {{ids: string[]}} */
  const { ids } = part ? await get("ids", { part, kind }) : { ids: [] };
  return ids.length ? card("With that id", list(await Promise.all(ids.map(row)))) : null;
}

/** A call has no page of its own, and is read in its episode. @param {string} id */
async function row(id) {
  if (id.startsWith("call-")) return [`${short(id)}, in `, link((await get(`calls/${id}`)).episode)];
  return [link(id), h("span.muted", {}, " ", h("code", {}, id))];
}
