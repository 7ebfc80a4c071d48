import { litBy } from "./choice.js";
import { fill, h } from "./dom.js";
import { gauges } from "./gauges.js";
import { Opening } from "./opening.js";
import { planOf } from "./plan.js";
import { boxShape, wireShape } from "./shapes.js";
import { go } from "./state.js";
import { Trail } from "./trail.js";
import { Viewport } from "./viewport.js";

const CLEARANCE = 50;

/**
 * What to draw. With nothing lit, the drawing goes to `sights`, or else to the stage's graph.
 * A drawing with `sights` is one side of a diff.
 * @typedef {object} Subject
 * @property {Scene} scene
 * @property {number} stage
 * @property {Id[]} lit
 * @property {Map<Id, Mark>} marks
 * @property {Id[]} sights
 */

/** The graphs of one stage, drawn as far as they are open. */
export class Drawing {
  #trail = new Trail((item) => this.#bring(item));
  #viewport = new Viewport(() => this.#trail.update(this.#viewport));
  #opening = new Opening();
  /** @type {Subject | null} */
  #subject = null;
  /** The other side of a diff. @type {Drawing | null} */
  #partner = null;
  /** A node that was just clicked stays under the pointer. @type {Id | null} */
  #pressed = null;
  /** The box that `show` last went to. @type {Box | undefined} */
  #target;
  /** @type {Plan} */
  #plan = { width: 0, height: 0, boxes: [], wires: [] };

  element = h(
    "div.drawing",
    {},
    this.#trail.element,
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

  constructor() {
    new ResizeObserver(() => this.#resized()).observe(this.element);
  }

  /** Make two drawings pan, zoom and open their groups together. @param {Drawing} other */
  pair(other) {
    [this.#partner, other.#partner] = [other, this];
    [this.#viewport.partner, other.#viewport.partner] = [other.#viewport, this.#viewport];
  }

  /** Show both sides of a diff, with their targets in the same place. @param {Subject} own @param {Subject} theirs */
  showPair(own, theirs) {
    const other = /** @type {Drawing} */ (this.#partner);
    const [leader, follower] = other.#pressed === null ? [this, other] : [other, this];
    const aimed = [this.show(own), other.show(theirs)].includes(true);
    if (aimed) follower.#align(leader, leader.#target, follower.#target);
  }

  /** @param {number} factor */
  zoom(factor) {
    this.#viewport.steer(factor);
  }

  fit(readable = false) {
    const other = this.#partner ?? this;
    const [larger, smaller] =
      other.#plan.height > this.#plan.height ? [other, this] : [this, other];
    larger.#fit(larger.#whole, readable);
    smaller.#align(larger);
  }

  /** Give the keyboard to the selected box, and say whether there is one. */
  focus() {
    const face = this.element.querySelector(".lit > .face");
    if (face instanceof SVGElement) face.focus({ preventScroll: true });
    return face !== null;
  }

  /**
   * Call it once the element is in the page. Returns whether it went anywhere.
   * @param {Subject} subject
   */
  show(subject) {
    const { scene, stage, lit, sights } = subject;
    const { model } = scene;
    const [before, viewport, tree] = [this.#subject, this.#viewport, model.tree(stage)];
    viewport.measure();
    /** @param {Subject} of */
    const topic = (of) =>
      [model.stages[of.stage].state, model.stages[of.stage].path, of.sights[0]].join();
    const fresh = !before || topic(before) !== topic(subject);
    // Choosing the same thing again makes a new object, and so brings it back.
    const aimed =
      fresh ||
      (lit.length + sights.length > 0 && !!scene.choice && scene.choice !== before.scene.choice);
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
    const same = this.#find(landmark?.item);
    this.#target = this.#trail.anchor = target;
    if (fresh && followed && target) viewport.hold(followed, target);
    else if (landmark && same) viewport.hold(landmark, same);
    else if (fresh) this.#fit(this.#whole, true);
    const frame = !wanted.length && this.#plan.boxes.find((box) => box.item === graph);
    if (aimed && target && frame) this.#fit(frame, true);
    else if (aimed && target && !pressed) {
      if (sights.length || (hidden && !fresh)) {
        viewport.reveal(target, Infinity);
        viewport.reveal({ ...target, ...this.#breadth(target.item?.parent) }, Infinity);
      } else viewport.reveal(target, CLEARANCE);
    } else if (pressed && target && !viewport.shows(target)) viewport.reveal(target, CLEARANCE);
    if (fresh && !this.#plan.boxes.some((box) => viewport.shows(box))) {
      this.#fit(this.#whole, true);
    }
    this.#trail.update(viewport);
    return aimed;
  }

  /** @param {Rect} area @param {boolean} readable */
  #fit(area, readable) {
    const ops = this.#plan.boxes.filter((box) => box.kind === "op" && !box.open);
    this.#viewport.fit(area, readable, ops);
  }

  get #whole() {
    return { ...this.#plan, x: 0, y: 0 };
  }

  /** Put `own` where `leader` has `theirs`. @param {Drawing} leader @param {Box} [theirs] @param {Box} [own] */
  #align(leader, theirs, own) {
    if (theirs && own) this.#viewport.hold(theirs, own, leader.#viewport);
    else this.#viewport.hold(leader.#whole, this.#whole, leader.#viewport);
  }

  #resized() {
    const selected = this.#boxOf(this.#subject?.lit[0]);
    const { height, width } = this.#viewport;
    const seen = selected && this.#viewport.shows(selected);
    this.#viewport.measure();
    const shrunk = this.#viewport.height < height || this.#viewport.width < width;
    if (seen && shrunk && !selected.open) this.#viewport.reveal(selected, 0);
  }

  /** @param {Id | undefined} id */
  #boxOf(id) {
    return this.#plan.boxes.find((box) => box.item && box.item.node === id);
  }

  /** The box of an item, which may be of another stage. @param {Item | null | undefined} item */
  #find(item) {
    return item ? this.#plan.boxes.find((box) => box.item?.key === item.key) : undefined;
  }

  #central() {
    const boxes = this.#plan.boxes.filter((box) => box.item);
    const distances = boxes.map((box) => this.#viewport.distance(box));
    return boxes[distances.indexOf(Math.min(...distances))];
  }

  /** @returns {Drawing[]} */
  get #both() {
    return this.#partner ? [this, this.#partner] : [this];
  }

  #collapse() {
    for (const side of this.#both) {
      if (!side.#subject) return;
      side.#opening.closeAll(side.#subject.scene.model.tree(side.#subject.stage));
      side.#draw();
    }
    this.fit(true);
  }

  /** From the leftmost op of a group to the rightmost, if the screen is that wide. @param {Item | null | undefined} group */
  #breadth(group) {
    const ops = this.#plan.boxes.filter((box) => box.item?.parent === group && box.kind === "op");
    const x = Math.min(...ops.map((box) => box.x));
    const width = Math.max(...ops.map((box) => box.x + box.width)) - x;
    const fits = width * this.#viewport.scale < this.#viewport.width - CLEARANCE / 2;
    return ops.length && fits ? { x, width } : null;
  }

  /** Bring a group into view, and the same one on the other side. @param {Item} item */
  #bring(item) {
    const frame = this.#find(item);
    if (!frame) return;
    this.#trail.anchor = frame;
    this.#viewport.bring(frame, { ...this.#coreOf(frame), ...this.#breadth(frame.item) });
    this.#viewport.moved = true;
    const other = this.#partner;
    if (!other) return;
    const twin = other.#find(item) ?? other.#uncoverPartOf(item, this.#subject?.scene.model);
    other.#trail.anchor = twin;
    if (!twin) return;
    other.#align(this, frame, twin);
    other.#viewport.reveal(other.#coreOf(twin), 0);
  }

  /** The first op in a frame. @param {Box} frame */
  #coreOf(frame) {
    const inside = this.#plan.boxes.filter((box) => box.item?.parent === frame.item);
    return inside.find((box) => box.kind === "op") ?? frame;
  }

  /**
   * For a group that this stage lacks, as after partitioning: the box of its first op.
   * @param {Item} group @param {Model | undefined} model the one that the group is of
   */
  #uncoverPartOf(group, model) {
    if (!this.#subject || !model || model !== this.#subject.scene.model) return undefined;
    const { stage } = this.#subject;
    /** @param {Item} item @returns {Id[]} */
    const idsIn = (item) => (item.group ? item.items.flatMap(idsIn) : [item.node ?? 0]);
    const ops = idsIn(group).filter((id) => model.node(id).op.startsWith("call_"));
    for (const key of ops) {
      const item = model.tree(stage).nodes.get(litBy(model, { kind: "node", key }, stage)[0]);
      if (!item) continue;
      this.#opening.uncover([item]);
      this.#draw();
      return this.#find(item);
    }
    return undefined;
  }

  /** @param {Box} box */
  #press(box) {
    const { item } = box;
    if (item?.group) {
      for (const side of this.#both) {
        side.#opening.choose(item, !box.open);
        side.#draw();
      }
      this.#viewport.hold(box, this.#find(item) ?? box);
      this.#bring(item);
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
    const measured = gauges(scene.model, stage);
    /** @param {Box} box */
    const isLit = (box) => lit.has(box.item?.node ?? -1);
    this.#plan = planOf(scene, tree, (item) => this.#opening.has(item));
    this.#viewport.area = this.#whole;
    this.#trail.frames = [];
    this.#trail.anchor = undefined;

    const shapes = this.#plan.boxes.map((box) => {
      const within = (box.item && tallies.get(box.item)) ?? {};
      const gauge = box.item ? measured.get(box.item) : undefined;
      const status = { mark: marks.get(box.item?.node ?? -1), lit: isLit(box), within, gauge };
      const { shape, face, label, spare } = boxShape(scene.model, stage, box, status);
      if (box.open) this.#trail.frames.push({ box, title: label, room: spare });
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
    // Edges can share a line, so the lit ones go on top.
    wires.sort((a, b) => a.classList.length - b.classList.length);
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
        found = { created: 0, erased: 0, edited: 0, moved: 0, trouble: 0, lit: 0 };
        tallies.set(outer, found);
      }
      found[sort]++;
    }
  }
  for (const [id, mark] of marks) add(id, mark);
  for (const id of lit) add(id, "lit");
  return tallies;
}
