// All the graphs of a stage as one hierarchy.

/** @param {Packed} data @param {number} state @returns {Tree} */
export function buildTree(data, state) {
  const rows = new Map((data.states[state] ?? []).map((row) => [row[0], row]));
  /** @type {Tree} */
  const tree = { roots: [], graphs: new Map(), nodes: new Map() };

  /** @param {Item | null} parent @param {Id | null} node @returns {Item} */
  function blank(parent, node) {
    const size = node === null ? 0 : 1;
    return { key: `${node}`, label: "", node, group: null, items: [], parent, size };
  }

  /** Make `owner` open to show a graph. @param {Item} owner @param {GraphRow} row */
  function addGraph(owner, [path, top, pairs]) {
    const callers = new Map(pairs);
    /** @type {Map<string, number>} */
    const calls = new Map();

    /** @param {Item} item @param {GroupRow} group */
    function addGroup(item, group) {
      item.group = group;
      for (const entry of group[2]) {
        const child = blank(item, entry < 0 ? null : entry);
        if (entry < 0) {
          // The key leaves ids out, so that a module stays open from stage to stage.
          child.label = data.groups[~entry][0];
          calls.set(child.label, (calls.get(child.label) ?? 0) + 1);
          child.key = `${path}/${child.label}/${calls.get(child.label)}`;
          addGroup(child, data.groups[~entry]);
        } else {
          tree.nodes.set(entry, child);
          const inner = callers.has(entry) && rows.get(callers.get(entry) ?? "");
          if (inner && !tree.graphs.has(inner[0])) addGraph(child, inner);
        }
        item.items.push(child);
        item.size += child.size;
      }
    }

    tree.graphs.set(path, owner);
    Object.assign(owner, { key: `${path}/`, label: path });
    addGroup(owner, data.groups[top]);
  }

  // Paths are sorted, so a graph that is still missing here is one that no node calls.
  for (const row of rows.values()) {
    if (tree.graphs.has(row[0])) continue;
    const root = blank(null, null);
    tree.roots.push(root);
    addGraph(root, row);
  }
  return tree;
}

/** How many nodes a graph has, less those of the graphs that it calls. @param {Item} graph @returns {number} */
export function ownSize({ items }) {
  return items.reduce((sum, item) => sum + (item.node === null ? ownSize(item) : 1), 0);
}

/** The groups around an item, innermost first. @param {Item | undefined} item */
export function ancestors(item) {
  const found = [];
  for (let outer = item?.parent; outer; outer = outer.parent) found.push(outer);
  return found;
}
