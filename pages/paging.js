// A table that grows a page at a time.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { button, counted, empty, notify, rows, table } from "./parts.js";
import { recall, remember } from "./place.js";

const WANTED_AT_A_TIME = 25;

/**
 * A search answers early with what it has, so it is asked again until there is a page's worth.
 * @param {{route: string, query: object, first: any, columns: any[], noun: string, none: string}} list
 */
export async function paged({ route, query, first, columns, noun, none }) {
  const [shown, foot, seen] = [table(columns, []), h("div.row"), new Set()];
  const [note, more] = [h("span.muted", { role: "status" }), button("Show more", () => showMore())];
  let next = null;
  const add = (page) => {
    const items = page.items.filter((item) => !seen.has(item.id) && seen.add(item.id));
    shown.querySelector("tbody").append(...rows(columns, items));
    shown.hidden = seen.size === 0;
    next = page.next;
    more.hidden = next == null;
    fill(note, page.total == null ? `${counted(seen.size, noun)}${next ? " so far" : ""}` : `${seen.size} of ${counted(page.total, noun)}`);
    if (next == null && seen.size === 0) foot.replaceWith(empty(none));
  };
  const showMore = async () => {
    await go(seen.size + WANTED_AT_A_TIME);
    remember("rows", seen.size);
  };
  const go = async (wanted) => {
    while (next != null && seen.size < wanted) {
      note.append(", searching…");
      add(await get(route, { ...query, after: next }));
    }
  };
  const whole = h("div", {}, shown, fill(foot, more, note));
  add(first);
  // The rows that the reader had before must be there to scroll back to.
  await go(recall("rows") ?? 0);
  whole.addEventListener("click", (event) => event.target.closest("a") && remember("rows", seen.size));
  more.ariaDisabled = "true";
  go(WANTED_AT_A_TIME)
    .catch((error) => notify(error.message, true))
    .finally(() => (more.ariaDisabled = null));
  return whole;
}
