// The address holds all that a link should share: the page, its filters and what is selected.

/** @param {string} name */
export const param = (name) => new URLSearchParams(location.search).get(name);

/**
 * This page's address with some parameters changed. An empty one is dropped.
 * @param {Record<string, string | null>} changes
 */
export function withParams(changes) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url.pathname + url.search;
}

/**
 * @param {string} address
 * @param {{replace?: boolean}} [options]
 */
export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("routed"));
}

/** Follows links within the site, and the Back button, without loading the page again. */
export function followLinks() {
  addEventListener("popstate", () => dispatchEvent(new Event("routed")));
  addEventListener("click", (event) => {
    const link = event.target instanceof Element ? event.target.closest("a") : null;
    if (!link || link.target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href);
  });
}
