import { ancestors } from "./tree.js";

const AT_FIRST_SIGHT = 24; // boxes
const FOR_TARGETS = 24;

/** Which groups are open. What the user opened or closed holds in every stage. */
export class Opening {
  /** @type {Map<string, boolean>} */
  #chosen = new Map();
  /** @type {Set<string>} */
  #automatic = new Set();

  /** @param {Item} item */
  has(item) {
    return this.#chosen.get(item.key) ?? this.#automatic.has(item.key);
  }

  /** @param {Item} item @param {boolean} open */
  choose(item, open) {
    this.#chosen.set(item.key, open);
  }

  /** @param {Tree} tree */
  closeAll(tree) {
    this.#chosen.clear();
    this.reset(tree);
  }

  /** Open the groups that hold much of the model, while few boxes show. @param {Tree} tree */
  reset(tree) {
    this.#automatic.clear();
    const shown = tree.roots.flatMap((root) => root.items);
    const total = tree.nodes.size;
    for (const item of shown) {
      const most = item.size > total * 0.6;
      const few = shown.length + item.items.length <= AT_FIRST_SIGHT && total <= 2 * AT_FIRST_SIGHT;
      if (item.group && (most || few)) {
        this.#automatic.add(item.key);
        shown.push(...item.items);
      }
    }
  }

  /** Open the way to the first target, and to more while there is room. @param {Item[]} targets */
  uncover(targets) {
    let added = 0;
    /** @type {Set<Item>} */
    const seen = new Set();
    for (const target of targets) {
      if (added > FOR_TARGETS) break;
      for (const outer of ancestors(target)) {
        if (!seen.has(outer)) added += outer.items.length;
        seen.add(outer);
        this.#automatic.add(outer.key);
        if (this.#chosen.get(outer.key) === false) this.#chosen.delete(outer.key);
      }
    }
  }
}
