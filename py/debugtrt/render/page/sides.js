// The two drawings of a comparison.

import { chosenNode, litBy } from "./choice.js";
import { changedOps, editedOps } from "./differences.js";
import { byId, fill, h } from "./dom.js";
import { Drawing } from "./drawing.js";
import { troubles } from "./notices.js";

export const LETTERS = ["A", "B"];
const REACH = 200; // nodes to look through for one that both sides have

/** One pair of graphs. A graph that only one recording has is drawn alone. */
export class Sides {
  #panes = [new Drawing(), new Drawing()];
  #captions = [h("label.caption"), h("label.caption")];
  /** The side that the user last touched. */
  touched = 0;
  #element;
  #marks;
  #twins;

  /** @param {Index[]} indexes @param {GraphPair} pair @param {(Model | null)[]} models */
  constructor(indexes, pair, models) {
    this.indexes = indexes;
    this.models = models;
    this.pair = pair;
    const both = models.every(Boolean);
    if (both) this.#panes[0].pair(this.#panes[1]);
    const parts = models.map((model, side) => {
      const { element } = this.#panes[side];
      for (const type of ["click", "keydown"]) {
        element.addEventListener(type, () => (this.touched = side), { capture: true });
      }
      return model && [this.#captions[side], element];
    });
    this.#element = h(both ? "div.pair" : "div.diff", {}, parts);
    this.#marks = models.map((model, side) => {
      const marks = model ? troubles(model) : new Map();
      for (const ids of pair.moved) if (ids[side] !== null) marks.set(ids[side], "moved");
      for (const ids of editedOps(pair)) {
        const own = side ? "created" : "erased";
        if (ids[side] !== null) marks.set(ids[side], ids[1 - side] === null ? own : "edited");
      }
      return marks;
    });
    this.#twins = [new Map(pair.twins), new Map(pair.twins.map(([a, b]) => [b, a]))];
  }

  /** @param {number} side */
  drawing(side) {
    return this.#panes[this.models[side] ? side : 1 - side];
  }

  /**
   * Returns the scene of the side that has the choice.
   * @param {Spot} spot @param {(stages: Both) => void} onStages
   */
  show(spot, onStages) {
    fill(byId("view"), this.#element);
    const first = changedOps(this.pair)[0];
    const chosen = chosenNode(/** @type {Model} */ (this.models[spot.side]), spot.choice);
    const [from, focus] =
      chosen !== null ? [spot.side, chosen] : first?.[1] != null ? [1, first[1]] : [0, first?.[0]];
    const subjects = this.models.map((model, side) => {
      if (!model) return null;
      const stage = Number(spot.stages[side]);
      /** @param {Id | null | undefined} key */
      const nodesOf = (key) => (key == null ? [] : litBy(model, { kind: "node", key }, stage));
      const twin = chosen === null ? undefined : this.#twin(spot.side, chosen);
      const lit = side === spot.side ? litBy(model, spot.choice, stage) : nodesOf(twin);
      const near =
        focus == null ? undefined : this.#nearest(from, focus, (id) => nodesOf(id).length > 0);
      const sights = side === from ? nodesOf(focus) : nodesOf(near);
      const { choice } = spot;
      /** @type {Scene} */
      const scene = {
        index: this.indexes[side],
        model,
        compile: model.number,
        stage,
        view: "graph",
        base: null,
        choice,
        lit,
        unmet: [],
      };
      this.#caption(side, model, stage, (to) => onStages(spot.stages.with(side, to)));
      return { scene, stage, lit, sights, marks: this.#marks[side] };
    });
    const [own, other] = [subjects[spot.side], subjects[1 - spot.side]];
    if (own && other) this.#panes[spot.side].showPair(own, other);
    else if (own) this.#panes[spot.side].show(own);
    return /** @type {Scene} */ (own?.scene);
  }

  /** The other side's op for a node of any stage. @param {number} side @param {Id} id */
  #twin(side, id) {
    const [model, lowered] = [/** @type {Model} */ (this.models[side]), this.pair.lowered[side]];
    const found = lowered === null ? [] : litBy(model, { kind: "node", key: id }, lowered);
    return found.map((one) => this.#twins[side].get(one)).find((twin) => twin !== undefined);
  }

  /**
   * Where an op of `side` would be on the other: its twin, or that of an op near it.
   * @param {number} side @param {Id} id @param {(twin: Id) => boolean} isDrawn
   */
  #nearest(side, id, isDrawn) {
    const [model, lowered] = [/** @type {Model} */ (this.models[side]), this.pair.lowered[side]];
    if (lowered === null) return undefined;
    const order = [...model.tree(lowered).nodes.keys()];
    const place = order.indexOf(litBy(model, { kind: "node", key: id }, lowered)[0]);
    for (let step = 0; place >= 0 && step < REACH; step++) {
      for (const one of [order[place - step], order[place + step]]) {
        const twin = this.#twins[side].get(one);
        if (twin !== undefined && isDrawn(twin)) return twin;
      }
    }
    return undefined;
  }

  /** @param {number} side @param {Model} model @param {number} stage @param {(stage: number) => void} choose */
  #caption(side, model, stage, choose) {
    const options = model.stages.map(({ index, failed }) => {
      const note = failed ? " · failed" : index === this.pair.lowered[side] ? " · compared" : "";
      return h("option", { value: index }, `${index} ${model.title(index)}${note}`);
    });
    const change = () => choose(Number(select.value));
    const select = /** @type {HTMLSelectElement} */ (
      h(
        "select",
        { change, "data-key": "stage", "aria-label": `Stage of ${LETTERS[side]}` },
        options,
      )
    );
    select.value = `${stage}`;
    fill(this.#captions[side], h("b", {}, LETTERS[side]), `#${model.number}, after`, select);
  }
}
