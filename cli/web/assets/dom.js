// Building the page. Strings become text nodes; only `setRendered` takes HTML.

/** @typedef {Node | string | false | null | undefined} Child */

/** Attributes that using an element sets, and that a redraw leaves alone. */
const STATES = ["open", "aria-busy"];

/**
 * An element. `spec` is its tag and classes, as in `div.card.wide`. A key of `props` with a dash is an attribute.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag | `${Tag}.${string}`} spec
 * @param {Record<string, unknown>} [props]
 * @param {Child[]} children
 */
export function h(spec, props = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(/** @type {Tag} */ (tag));
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(props)) {
    if (value === undefined) continue;
    if (key === "style") Object.assign(element.style, value);
    else if (key.includes("-")) element.setAttribute(key, String(value));
    else Object.assign(element, { [key]: value });
  }
  element.append(...present(children));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Node[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.append(...children);
  return element;
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/**
 * Gives `parent` these children, keeping the elements that are there where it can. So focus, selections, clicks
 * under way and animations outlast a redraw. An element is kept only for one with the same `data-key`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const keyOf = (/** @type {Node} */ node) =>
    node instanceof Element ? node.getAttribute("data-key") : null;
  const fresh = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  const old = [...parent.childNodes];
  const keyed = new Map(old.filter(keyOf).map((node) => [keyOf(node), node]));
  const unkeyed = old.filter((node) => !keyOf(node));
  const wanted = fresh.map((node) => {
    const twin = keyOf(node) ? keyed.get(keyOf(node)) : unkeyed.shift();
    if (twin === node || twin?.nodeName !== node.nodeName) return node;
    if (twin instanceof Element && node instanceof Element) adopt(twin, node);
    else if (twin.nodeValue !== node.nodeValue) twin.nodeValue = node.nodeValue;
    return twin;
  });
  const kept = new Set(wanted);
  for (const node of old) if (!kept.has(node)) node.remove();
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function adopt(old, fresh) {
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name) && !STATES.includes(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The page's policy forbids setting a style as an attribute.
    if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
  patch(old, ...fresh.childNodes);
}

/**
 * Shows Markdown that the server has rendered and made safe.
 * @param {HTMLElement} element
 * @param {string} html
 */
export function setRendered(element, html) {
  element.innerHTML = html;
  for (const link of element.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  return element;
}

/**
 * Calls `draw` whenever `element` is scrolled or changes size.
 * @param {HTMLElement} element
 * @param {() => void} draw
 */
export function onViewport(element, draw) {
  element.addEventListener("scroll", draw, { passive: true });
  new ResizeObserver(() => element.isConnected && requestAnimationFrame(draw)).observe(element);
}
