// @ts-check
// Where the reader is on a page. It is kept with the page's entry in the history, so that Back returns to it.

history.scrollRestoration = "manual";

/** @param {string} name @param {unknown} value */
export function remember(name, value) {
  history.replaceState({ ...history.state, [name]: value }, "");
}

/** @param {string} name */
export function recall(name) {
  return history.state?.[name];
}

export function forgetPlace() {
  history.replaceState(null, "");
}

/** Notes the view after each scroll, and before each link is followed. @param {HTMLElement} main */
export function trackView(main) {
  const note = () => {
    if (main.ariaBusy === "true") return;
    const open = [...main.querySelectorAll("details")].flatMap((it, index) => (it.open ? [index] : []));
    remember("view", { top: scrollY, open, link: document.activeElement?.closest("main a")?.getAttribute("href") });
  };
  addEventListener("scrollend", note);
  addEventListener("click", (event) => event.target instanceof Element && event.target.closest("a") && note(), true);
}

/** Goes to where the reader was, or else to the part that the address names. @param {HTMLElement} main */
export function restoreView(main) {
  const target = document.getElementById(location.hash.slice(1));
  target?.classList.add("target");
  /** @type {{top: number, open: number[], link?: string} | undefined} */
  const view = recall("view");
  if (!view) {
    target?.closest("details")?.setAttribute("open", "");
    return target?.scrollIntoView({ block: "center" });
  }
  for (const [index, details] of [...main.querySelectorAll("details")].entries()) details.open = view.open.includes(index);
  [...main.querySelectorAll("a")].find((it) => it.getAttribute("href") === view.link)?.focus({ preventScroll: true });
  scrollTo(0, view.top);
}
