import { squeeze } from "./pasted.js";
import { buildTree } from "./tree.js";

const KEPT_TREES = 12;

/** One compile: look-ups in the tables that were computed when the report was written. */
export class Compile {
  /** @type {Map<number, Tree>} */
  #trees = new Map();

  /** @param {Packed} data @param {number} number */
  constructor(data, number) {
    this.number = number;
    this.layerNames = data.layers.map(([, , name]) => squeeze(name));
    /** @type {Map<Id, ValueRange>} */
    this.ranges = new Map(
      data.ranges.map(([id, stage, least, most, state, dtype]) => [
        id,
        { stage, least, most, state, dtype },
      ]),
    );
    this.data = data;
    this.stages = data.stages;
    this.last = data.stages.length - 1;
  }

  /** @param {Interned} number @returns {string | null} */
  text(number) {
    return this.data.strings[number] ?? null;
  }

  /** A node's row after `stage`; before it was made, its first. @param {Id} id @param {number} stage */
  row(id, stage) {
    const versions = this.data.history[id];
    let place = versions.length - 1;
    while (place > 0 && versions[place][0] > stage) place--;
    return versions[place];
  }

  /** @param {Id} id @param {number} stage */
  node(id, stage = this.last) {
    const [, name, op, target, call, value, module, source, inputs] = this.row(id, stage);
    const { strings } = this.data;
    return {
      name: strings[name],
      op: strings[op],
      target: strings[target],
      call: strings[call],
      value: this.text(value),
      module: this.text(module),
      source,
      inputs,
    };
  }

  /** Equal for two stages unless the node is edited. @param {Id} id @param {number} stage */
  look(id, stage) {
    return this.row(id, stage)[9];
  }

  /** @param {Id} id */
  lineage(id) {
    const [parents, generations, erasedBy, heirs, layers, standsFor] = this.data.lineage[id];
    const madeBy = this.data.history[id][0][0];
    return { madeBy, parents, generations, erasedBy, heirs, layers, standsFor };
  }

  /** `aten.add.Tensor(%x, 1)`, with the names of that stage. @param {Id} id @param {number} stage */
  call(id, stage) {
    const { call, inputs } = this.node(id, stage);
    const names = inputs.map((input) => `%${this.node(input, stage).name}`);
    return call.replaceAll("\0", () => names.shift() ?? "");
  }

  /** `file.py:LINE` @param {number} source */
  place(source) {
    const found = this.data.sources[source];
    return found ? `${found[0].split(/[\\/]/).at(-1)}:${found[1]}` : null;
  }

  /** @param {number} stage */
  title(stage) {
    const { name, path } = this.stages[stage];
    return path === "" || path === name ? name : `${name} in ${path}`;
  }

  /** Its measured values, unless it was edited between then and `stage`. @param {Id} id @param {number} stage */
  range(id, stage) {
    const found = this.ranges.get(id);
    return found && this.look(id, found.stage) === this.look(id, stage) ? found : undefined;
  }

  /** The findings that say something is wrong, less one that is told as the failure. @param {Stage} stage */
  faults(stage) {
    return stage.findings.filter(({ level, isEnding }) => level !== "note" && !isEnding);
  }

  /** @param {number} stage */
  tree(stage) {
    const state = this.stages[stage]?.state ?? -1;
    const tree = this.#trees.get(state) ?? buildTree(this.data, state);
    this.#trees.delete(state);
    this.#trees.set(state, tree);
    if (this.#trees.size > KEPT_TREES) this.#trees.delete([...this.#trees.keys()][0]);
    return tree;
  }

  /** The stage nearest to `stage` that has the node. @param {Id} id @param {number} stage */
  nearest(id, stage) {
    const madeBy = this.data.history[id][0][0];
    const erasedBy = this.data.lineage[id][2];
    return Math.max(madeBy, erasedBy < 0 ? stage : Math.min(stage, erasedBy - 1));
  }

  /** @param {Id} id @param {number} stage */
  holds(id, stage) {
    return this.nearest(id, stage) === stage;
  }

  /** The nodes that use `id`. @param {Id} id @param {number} stage */
  users(id, stage) {
    return [...this.tree(stage).nodes.keys()].filter((n) => this.row(n, stage)[8].includes(id));
  }

  /**
   * How stage `after` differs from `before`. An erased node comes ahead of what it became.
   * @param {number} before @param {number} after
   */
  changes(before, after) {
    const [old, now] = [this.tree(before).nodes, this.tree(after).nodes];
    /** @type {Map<Id, Mark>} */
    const marks = new Map();
    if (old === now) return marks;
    const erased = [...old.keys()].filter((id) => !now.has(id));
    const places = new Map(erased.map((id, place) => [id, place]));
    let listed = 0;
    /** @param {number} place */
    const eraseUpTo = (place) => {
      while (listed <= place) marks.set(erased[listed++], "erased");
    };
    for (const id of now.keys()) {
      if (old.has(id)) {
        if (this.look(id, before) !== this.look(id, after)) marks.set(id, "edited");
      } else {
        for (const parent of this.lineage(id).parents) eraseUpTo(places.get(parent) ?? -1);
        marks.set(id, "created");
      }
    }
    eraseUpTo(erased.length - 1);
    return marks;
  }
}
