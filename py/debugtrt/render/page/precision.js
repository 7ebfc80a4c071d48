// What each quantizer costs, and the precision of each kernel.

import { h, table } from "./dom.js";
import { phrase } from "./phrases.js";

/** Text over a bar, or on a colour that stands for a number of bits. @param {Cell} cell */
function cell([text, part, colour]) {
  const element = h(part === null ? "span.chip" : "span.cost", {}, text);
  if (colour) element.classList.add(colour);
  element.style.setProperty("--part", `${100 * (part ?? 0)}%`);
  return element;
}

/** @param {Scene} scene */
export function precisionSheet(scene) {
  const last = { ...scene, stage: scene.model.last };
  return h(
    "div.sheet.costs.precision",
    {},
    (scene.model.data.precision ?? []).map(({ title, note, tables }) => [
      h("h2", {}, title),
      h("p.dim", {}, note),
      tables.map(
        ([headings, rows]) =>
          rows.length > 0 &&
          table(headings, rows, 10, ([cells, place]) => [
            ...cells.map(cell),
            h("span.message", {}, phrase(last, place)),
          ]),
      ),
    ]),
  );
}
