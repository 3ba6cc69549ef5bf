// A table that grows a page at a time.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { button, counted, empty, notify, rows, table } from "./parts.js";

const WANTED_AT_A_TIME = 25;

/**
 * A search answers early with what it has, so it is asked again until there is a page's worth.
 * @param {{route: string, query: object, first: any, columns: any[], noun: string, none: string}} list
 */
export function paged({ route, query, first, columns, noun, none }) {
  const [shown, foot, seen] = [table(columns, []), h("div.row"), new Set()];
  const [note, more] = [h("span.muted", { role: "status" }), button("Show more", () => go(true))];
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
  const go = async (isAskedFor) => {
    const wanted = (isAskedFor ? seen.size : 0) + WANTED_AT_A_TIME;
    while (next != null && seen.size < wanted) {
      note.append(", searching…");
      add(await get(route, { ...query, after: next }));
    }
  };
  const whole = h("div", {}, shown, fill(foot, more, note));
  add(first);
  more.ariaDisabled = "true";
  go(false)
    .catch((error) => notify(error.message, true))
    .finally(() => (more.ariaDisabled = null));
  return whole;
}
