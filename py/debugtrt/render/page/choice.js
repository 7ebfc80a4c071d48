// Which nodes of a stage stand for what the user chose.

/** Where a version's row holds each kind of choice, and more. */
export const COLUMNS = /** @type {const} */ ({ op: 3, module: 6, line: 7, stack: 10, meant: 11 });

/** @param {Model} model @param {Choice | null} choice @param {number} stage @returns {Id[]} */
export function litBy(model, choice, stage) {
  if (!choice) return [];
  const id = chosenNode(model, choice);
  if (id !== null) return follow(model, id, stage);
  if (choice.kind === "kernel") {
    return [
      ...new Set(model.data.kernels[choice.key].nodes.flatMap((n) => follow(model, n, stage))),
    ];
  }
  const matches = matcher(model, choice);
  return [...model.tree(stage).nodes.keys()].filter((node) => matches(model.row(node, stage)));
}

/** The one node that a choice names, if it names one. @param {Model} model @param {Choice | null} [choice] */
export function chosenNode(model, choice) {
  if (choice?.kind === "layer") return model.data.layers[choice.key][0];
  return choice?.kind === "node" ? choice.key : null;
}

/**
 * `stage` if the choice has nodes there, and otherwise a stage where it has.
 * @param {Model} model @param {Choice} choice @param {number} stage
 */
export function stageFor(model, choice, stage) {
  const id = chosenNode(model, choice);
  if (id !== null) return model.nearest(id, stage);
  if (litBy(model, choice, stage).length) return stage;
  if (choice.kind === "kernel") return model.last;
  const matches = matcher(model, choice);
  const versions = model.data.history.findLast((found) => found.some(matches));
  return versions?.findLast(matches)?.[0] ?? stage;
}

/** @param {Model} model @param {Choice} choice @returns {(row: VersionRow) => boolean} */
function matcher(model, { kind, key }) {
  if (kind === "op") {
    return (row) => row[COLUMNS.op] === key && model.text(row[2]) === "call_function";
  }
  if (kind === "line") {
    const through = model.data.stacks.map((lines) => lines.includes(key));
    return (row) => through[row[COLUMNS.stack]] ?? row[COLUMNS.line] === key;
  }
  const outer = `${model.text(key)}.`;
  return (row) =>
    row[COLUMNS.module] === key || !!model.text(row[COLUMNS.module])?.startsWith(outer);
}

/**
 * The node itself; before it was made, its parents; after it was erased, its heirs.
 * @param {Model} model @param {Id} id @param {number} stage
 */
function follow(model, id, stage) {
  const forwards = stage >= model.lineage(id).madeBy;
  const reached = new Set([id]);
  for (const node of reached) {
    const { madeBy, parents, heirs } = model.lineage(node);
    if (model.holds(node, stage) || forwards !== stage >= madeBy) continue;
    for (const next of forwards ? heirs : parents) reached.add(next);
  }
  return [...reached].filter((node) => model.holds(node, stage));
}
