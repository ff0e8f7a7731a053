// A list of any length, of which only the rows in sight exist.

import { h, onViewport, patch } from "./dom.js";

const SPARE_ROWS = 6;
/** Browsers cap an element's height, so a longer list scrolls by more than a pixel a pixel. */
const MOST_PIXELS = 8_000_000;

/**
 * @template T
 * @param {number} rowHeight
 * @param {(item: T) => HTMLElement} row
 */
export function virtualList(rowHeight, row) {
  const sheet = h("div.sheet");
  const element = h("div.virtual", { "data-items": "" }, sheet);
  /** @type {T[]} */
  let items = [];
  /** @type {Map<T, HTMLElement>} The rows that are up to date, which scrolling need not build again. */
  let drawn = new Map();

  function draw() {
    const [whole, sight] = [items.length * rowHeight, element.clientHeight];
    const height = Math.min(whole, MOST_PIXELS);
    sheet.style.height = `${height}px`;
    const skipped = whole > height ? (element.scrollTop * (whole - height)) / (height - sight) : 0;
    const first = Math.max(Math.floor((element.scrollTop + skipped) / rowHeight) - SPARE_ROWS, 0);
    const inSight = items.slice(first, first + Math.ceil(sight / rowHeight) + 2 * SPARE_ROWS);
    const rows = inSight.map((item) => drawn.get(item) ?? row(item));
    rows.forEach(({ style }, n) => {
      [style.top, style.height] = [`${(first + n) * rowHeight - skipped}px`, `${rowHeight}px`];
    });
    patch(sheet, ...rows);
    drawn = new Map(inSight.map((item, n) => [item, /** @type {HTMLElement} */ (sheet.children[n])]));
  }

  onViewport(element, draw);
  return {
    element,
    /** @param {T[]} all */
    show(all) {
      items = all;
      drawn.clear();
      draw();
    },
  };
}
