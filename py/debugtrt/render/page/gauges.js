// The range of values that CheckPrecision measured, as a label on each box.

import { ancestors } from "./tree.js";

/** Three digits, and no more letters than they need. @param {number} number */
function brief(number) {
  const size = Math.abs(number);
  const plain = size === 0 || (size >= 0.01 && size < 1e5);
  const rounded = Number(number.toPrecision(3));
  return plain ? `${rounded}` : rounded.toExponential().replace("+", "");
}

/** @param {ValueRange} range */
export function span({ least, most }) {
  return least === most ? brief(most) : `${brief(least)} … ${brief(most)}`;
}

/** @param {ValueRange} range */
export function verdict({ state, dtype }) {
  if (state === "overflow") return `overflows ${dtype}`;
  if (state === "close") return `close to the limit of ${dtype}`;
  return state === "not finite" ? `NaN or infinite in ${dtype}` : `finite in ${dtype}`;
}

const GRAVITY = ["fits", "close", "not finite", "overflow"];

/**
 * A group gets the range of all that is in it, and the worst state.
 * @param {Model} model @param {number} stage @returns {Map<Item, Gauge>}
 */
export function gauges(model, stage) {
  const tree = model.tree(stage);
  /** @type {Map<Item, ValueRange>} */
  const ranges = new Map();
  for (const id of model.ranges.keys()) {
    const [item, own] = [tree.nodes.get(id), model.range(id, stage)];
    if (!item || !own) continue;
    for (const each of [item, ...ancestors(item)]) {
      const known = ranges.get(each) ?? own;
      ranges.set(each, {
        ...(GRAVITY.indexOf(known.state) > GRAVITY.indexOf(own.state) ? known : own),
        least: Math.min(known.least, own.least),
        most: Math.max(known.most, own.most),
      });
    }
  }
  /** @type {Map<Item, Gauge>} */
  const found = new Map();
  for (const [item, range] of ranges) {
    const gravity = Math.max(0, GRAVITY.indexOf(range.state));
    const text = `${span(range)}${["", " near limit", " → inf/NaN", " overflow"][gravity]}`;
    const tone = ["", "edited", "edited", "erased"][gravity];
    found.set(item, { text, tone, said: `in float32 ${span(range)}: ${verdict(range)}` });
  }
  return found;
}
