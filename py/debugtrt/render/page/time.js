// The rankings of `debugtrt kernels --profile`.

import { h, table } from "./dom.js";
import { phrase } from "./phrases.js";

/** A time, over a bar as long as its part of the total. @param {Cost} cost */
function costCell([ms, percent, part]) {
  const cell = h(part ? "span.cost" : "span.cost.dim", {}, ms, h("span.dim", {}, percent));
  cell.style.setProperty("--part", `${100 * (part ?? 0)}%`);
  return cell;
}

/** @param {Scene} scene */
export function timeSheet(scene) {
  const { headline, note, rankings } = /** @type {Profile} */ (scene.model.data.profile);
  const last = { ...scene, stage: scene.model.last };
  return h(
    "div.sheet.costs",
    {},
    h("h2", {}, headline),
    h("p.dim", {}, note),
    rankings.map(([headings, rows]) =>
      table(headings, rows, 10, ([costs, place]) => [
        ...costs.map(costCell),
        h("span.message", {}, phrase(last, place)),
      ]),
    ),
  );
}
