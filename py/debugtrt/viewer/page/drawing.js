import { fill, h } from "./dom.js";
import { Opening } from "./opening.js";
import { planOf } from "./plan.js";
import { boxShape, wireShape } from "./shapes.js";
import { go } from "./state.js";
import { Viewport } from "./viewport.js";

const CLEARANCE = 50;

/**
 * What to draw. With nothing lit, the drawing goes to `sights`, or else to the stage's graph.
 * A drawing with `sights` is one side of a diff, and centres its target to match the other.
 * @typedef {object} Subject
 * @property {Scene} scene
 * @property {number} stage
 * @property {Id[]} lit
 * @property {Map<Id, Mark>} marks
 * @property {Id[]} sights
 */

/** The graphs of one stage, drawn as far as they are open. */
export class Drawing {
  #viewport = new Viewport();
  #opening = new Opening();
  /** @type {Subject | null} */
  #subject = null;
  /** A node that was just clicked stays under the pointer. @type {Id | null} */
  #pressed = null;
  /** @type {Plan} */
  #plan = { width: 0, height: 0, boxes: [], wires: [] };

  element = h(
    "div.drawing",
    {},
    this.#viewport.element,
    h(
      "div.tools",
      {},
      h("button", { click: () => this.zoom(1.25), "aria-label": "Zoom in" }, "+"),
      h("button", { click: () => this.zoom(0.8), "aria-label": "Zoom out" }, "−"),
      h("button", { click: () => this.fit() }, "Fit"),
      h("button", { click: () => this.#collapse() }, "Collapse"),
    ),
  );

  /** @param {number} factor */
  zoom(factor) {
    this.#viewport.zoom(factor);
  }

  fit(readable = false) {
    this.#viewport.fit({ ...this.#plan, x: 0, y: 0 }, readable);
  }

  /** Call it once the element is in the page. @param {Subject} subject */
  show(subject) {
    const { scene, stage, lit, sights } = subject;
    const { model } = scene;
    const [before, viewport, tree] = [this.#subject, this.#viewport, model.tree(stage)];
    /** @param {Subject} of */
    const topic = (of) =>
      [model.stages[of.stage].state, model.stages[of.stage].path, of.sights[0]].join();
    const fresh = !before || topic(before) !== topic(subject);
    const aimed = fresh || (lit.length > 0 && lit.join() !== before.lit.join());
    const graph = tree.graphs.get(model.stages[stage].path);
    const wanted = (lit.length ? lit : sights).flatMap((id) => tree.nodes.get(id) ?? []);
    const targets = wanted.length || !graph?.parent ? wanted : graph.items.slice(0, 1);

    const pressed = lit[0] === this.#pressed;
    this.#pressed = null;
    const followed = before && lit.length && this.#boxOf(before.lit[0]);
    const hidden = !this.#boxOf(lit[0]);
    const landmark = viewport.moved ? this.#central() : undefined;
    if (fresh) this.#opening.reset(tree);
    if (aimed) this.#opening.uncover(targets);
    this.#subject = subject;
    this.#draw();

    const target = this.#plan.boxes.find((box) => targets.length && box.item === targets[0]);
    const same = landmark && this.#plan.boxes.find((box) => box.item?.key === landmark.item?.key);
    if (fresh && followed && target) viewport.hold(followed, target);
    else if (same) viewport.hold(landmark, same);
    else if (fresh) this.fit(true);
    if (!aimed || !target) return;
    const frame = !wanted.length && this.#plan.boxes.find((box) => box.item === graph);
    if (frame) viewport.fit(frame, true);
    else if (!pressed)
      viewport.reveal(target, sights.length || (hidden && !fresh) ? Infinity : CLEARANCE);
  }

  /** @param {Id | undefined} id */
  #boxOf(id) {
    return this.#plan.boxes.find((box) => box.item && box.item.node === id);
  }

  #central() {
    const boxes = this.#plan.boxes.filter((box) => box.item);
    const distances = boxes.map((box) => this.#viewport.distance(box));
    return boxes[distances.indexOf(Math.min(...distances))];
  }

  #collapse() {
    if (!this.#subject) return;
    this.#opening.closeAll(this.#subject.scene.model.tree(this.#subject.stage));
    this.#draw();
    this.fit(true);
  }

  /** @param {Box} box */
  #press(box) {
    const { item } = box;
    if (item?.group) {
      this.#opening.toggle(item);
      this.#draw();
      const now = this.#plan.boxes.find((other) => other.item === item);
      if (now) this.#viewport.hold(box, now);
      this.#viewport.moved = true;
    }
    const key = item ? item.node : box.outside[0];
    if (key === null || box.open) return;
    this.#pressed = item && key;
    go({ choice: { kind: "node", key } });
  }

  #draw() {
    if (!this.#subject) return;
    const { scene, stage, marks } = this.#subject;
    const tree = scene.model.tree(stage);
    const lit = new Set(this.#subject.lit);
    const tallies = tally(tree, marks, lit);
    /** @param {Box} box */
    const isLit = (box) => lit.has(box.item?.node ?? -1);
    this.#plan = planOf(scene, tree, (item) => this.#opening.has(item));

    const shapes = this.#plan.boxes.map((box) => {
      const within = (box.item && tallies.get(box.item)) ?? {};
      const status = { mark: marks.get(box.item?.node ?? -1), lit: isLit(box), within };
      const { shape, face } = boxShape(scene.model, stage, box, status);
      face.addEventListener("click", () => this.#press(box));
      face.addEventListener("keydown", ({ key }) => {
        if (key === "Enter" || key === " ") this.#press(box);
      });
      face.addEventListener("keyup", ({ key }) => {
        if (key === "Tab") this.#viewport.reveal(box, 0);
      });
      return shape;
    });
    const wires = this.#plan.wires.map((wire) =>
      wireShape(wire, isLit(wire.tail) || isLit(wire.head)),
    );
    fill(this.#viewport.content, wires, shapes);
  }
}

/**
 * How many nodes of each sort every group holds.
 * @param {Tree} tree @param {Map<Id, Mark>} marks @param {Set<Id>} lit
 */
function tally(tree, marks, lit) {
  /** @type {Map<Item, Record<Mark | "lit", number>>} */
  const tallies = new Map();
  /** @param {Id} id @param {Mark | "lit"} sort */
  function add(id, sort) {
    for (let outer = tree.nodes.get(id)?.parent; outer; outer = outer.parent) {
      let found = tallies.get(outer);
      if (!found) {
        found = { created: 0, erased: 0, edited: 0, trouble: 0, lit: 0 };
        tallies.set(outer, found);
      }
      found[sort]++;
    }
  }
  for (const [id, mark] of marks) add(id, mark);
  for (const id of lit) add(id, "lit");
  return tallies;
}
