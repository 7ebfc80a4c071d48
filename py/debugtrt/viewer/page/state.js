// The state of the page lives in the address, so every view has a link and Back works.

/** @type {View[]} */
export const VIEWS = ["graph", "diff", "text", "partitions", "summary"];
/** @type {Choice["kind"][]} */
const KINDS = ["node", "layer", "line", "op", "module"];

/** Ask for another state. @param {Partial<State>} change */
export function go(change) {
  window.dispatchEvent(new CustomEvent("go", { detail: change }));
}

/** @param {(change: Partial<State>) => void} listener */
export function onGo(listener) {
  window.addEventListener("go", (event) => listener(/** @type {CustomEvent} */ (event).detail));
}

/** What the address asks for. It may be stale or mistyped. @returns {Partial<State>} */
export function readLink() {
  const fields = new URLSearchParams(location.hash.slice(1));
  /** @param {string} name */
  const number = (name) =>
    /^\d+$/.test(fields.get(name) ?? "") ? Number(fields.get(name)) : undefined;
  const kind = KINDS.find((name) => number(name) !== undefined);
  const stage = number("stage");
  return {
    compile: number("compile"),
    stage,
    view: VIEWS.find((view) => view === fields.get("view")),
    base: number("base"),
    choice: kind ? { kind, key: number(kind) ?? 0 } : stage === undefined ? undefined : null,
  };
}

/** @param {State} state @param {boolean} replace */
export function writeLink({ compile, stage, view, base, choice }, replace) {
  if (location.protocol === "about:") return; // a notebook's frame has no address
  const fields = [`compile=${compile}`, `stage=${stage}`, `view=${view}`];
  if (base !== null) fields.push(`base=${base}`);
  if (choice) fields.push(`${choice.kind}=${choice.key}`);
  const hash = `#${fields.join("&")}`;
  if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
}

/**
 * A whole, valid state. A compile opens on its failure, or else on its first fault.
 * @param {Model} model @param {Partial<State> & {compile: number}} wanted @returns {State}
 */
export function settle(model, { compile, stage, view, base, choice }) {
  const { ending, history, layers, sources, strings } = model.data;
  const flagged = model.stages.find((stage) => model.faults(stage).length);
  const blamed = (ending ? ending.node : flagged && model.faults(flagged)[0].id) ?? null;
  if (choice === undefined) choice = blamed === null ? null : { kind: "node", key: blamed };
  const tables = { node: history, layer: layers, line: sources, op: strings, module: strings };
  const opening = ending ? model.last : (flagged?.index ?? 0);
  return {
    compile,
    stage: stage !== undefined && model.stages[stage] ? stage : opening,
    view: model.last < 0 ? "summary" : (view ?? "graph"),
    base: typeof base === "number" && model.stages[base] ? base : null,
    choice: choice && choice.key < tables[choice.kind].length ? choice : null,
  };
}
