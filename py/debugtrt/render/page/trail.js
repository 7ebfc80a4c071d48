import { fill, h } from "./dom.js";
import { ancestors } from "./tree.js";

/** @typedef {import("./viewport.js").Viewport} Viewport */

/** Says where in the model a drawing is: a path at its top, and titles that stay in sight. */
export class Trail {
  element = h("nav.trail", { "aria-label": "Where you are" });
  /** The open groups, outer ones first. @type {{box: Box, title: Element, room: number}[]} */
  frames = [];
  /** What the user last opened or chose. @type {Box | undefined} */
  anchor;
  #shown = "";
  #visit;

  /** @param {(item: Item) => void} visit */
  constructor(visit) {
    this.#visit = visit;
  }

  /** @param {Viewport} viewport */
  update(viewport) {
    const left = -viewport.x / viewport.scale;
    const middle = (viewport.height / 2 - viewport.y) / viewport.scale;
    for (const { box, title, room } of this.frames) {
      title.setAttribute("x", `${8 + Math.max(0, Math.min(room, left - box.x))}`);
    }
    const around = this.frames.findLast(
      ({ box }) => box.y <= middle && middle <= box.y + box.height && viewport.shows(box),
    );
    const here = this.anchor && viewport.shows(this.anchor) ? this.anchor : around?.box;
    const items = here?.item ? [...(here.open ? [here.item] : []), ...ancestors(here.item)] : [];
    const path = items.filter(({ label }) => label).reverse();
    const key = path.map((item) => item.key).join();
    if (key === this.#shown) return;
    this.#shown = key;
    const steps = path.map((item, place) => {
      const outer = path
        .slice(0, place)
        .findLast(({ label }) => item.label.startsWith(`${label}.`));
      const name = item.label.slice(outer ? outer.label.length + 1 : 0);
      const attributes = {
        click: () => this.#visit(item),
        title: item.label,
        "data-key": item.key,
      };
      return [place > 0 && " › ", h("button.link.code", attributes, name)];
    });
    fill(this.element, steps);
  }
}
