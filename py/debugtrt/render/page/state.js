// The state of the page lives in the address, so every view has a link and Back works.

/** The number keys follow this order, from 0. @type {View[]} */
export const VIEWS = ["run", "graph", "diff", "text", "partitions", "summary", "time", "precision"];
/** @type {Choice["kind"][]} */
const KINDS = ["node", "layer", "line", "op", "module", "kernel"];

/** Ask for another state. @param {Partial<State>} change */
export function go(change) {
  window.dispatchEvent(new CustomEvent("go", { detail: change }));
}

/** @param {(change: Partial<State>) => void} listener */
export function onGo(listener) {
  window.addEventListener("go", (event) => listener(/** @type {CustomEvent} */ (event).detail));
}

/** Gives the number that the address has under a name. */
export function linkFields() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return (/** @type {string} */ name) =>
    /^\d+$/.test(fields.get(name) ?? "") ? Number(fields.get(name)) : undefined;
}

/** What the address asks for. It may be stale or mistyped. @returns {Partial<State>} */
export function readLink() {
  const number = linkFields();
  const kind = KINDS.find((name) => number(name) !== undefined);
  const stage = number("stage");
  return {
    compile: number("compile"),
    stage,
    view: VIEWS.find((view) => view === new URLSearchParams(location.hash.slice(1)).get("view")),
    base: number("base"),
    choice: kind ? { kind, key: number(kind) ?? 0 } : stage === undefined ? undefined : null,
  };
}

/** @param {State} state */
export function fieldsOf({ compile, stage, view, base, choice }) {
  const fields = [`compile=${compile}`, `stage=${stage}`, `view=${view}`];
  if (base !== null) fields.push(`base=${base}`);
  if (choice) fields.push(`${choice.kind}=${choice.key}`);
  return fields;
}

/** What the address asks for that is not among `fields`. @param {string[]} fields */
export function unmet(fields) {
  const asked = [...new URLSearchParams(location.hash.slice(1))].map((pair) => pair.join("="));
  return asked.filter((field) => !fields.includes(field));
}

/** @param {string[]} fields @param {boolean} replace */
export function setLink(fields, replace) {
  if (location.protocol === "about:") return; // a notebook's frame has no address
  const hash = `#${fields.join("&")}`;
  if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
}

/** @param {Model} model @param {Choice} choice */
export function isKnown(model, { kind, key }) {
  const { history, layers, kernels, sources, strings } = model.data;
  const tables = { node: history, layer: layers, kernel: kernels, line: sources };
  return key < (kind === "op" || kind === "module" ? strings : tables[kind]).length;
}

/** The views that have something to show. @param {Model} model */
export function viewsOf(model) {
  const { profile, precision } = model.data;
  return VIEWS.filter((view) => (view === "time" ? profile : view !== "precision" || precision));
}

/**
 * A compile's failure, or else its first alarm, or else its first warning.
 * @param {Model} model @returns {Pick<State, "stage" | "choice"> | null}
 */
export function opening(model) {
  const { ending } = model.data;
  const faults = model.stages.flatMap((at) => model.faults(at).map((found) => ({ at, found })));
  const first = faults.find(({ found }) => found.level === "fault") ?? faults[0];
  if (!ending && !first) return null;
  const [stage, key] = ending ? [model.last, ending.node] : [first.at.index, first.found.id];
  return { stage, choice: key === null ? null : { kind: "node", key } };
}

/**
 * A whole, valid state. What is left out is that of the compile's `opening`.
 * @param {Index} index @param {Model} model @param {Partial<State>} wanted @returns {State}
 */
export function settle(index, model, { compile, stage, view, base, choice }) {
  const start = opening(model);
  if (choice && !isKnown(model, choice)) choice = null;
  const bare = compile === undefined && stage === undefined && !choice;
  if (!view || !viewsOf(model).includes(view)) {
    const timed = model.data.profile && !start;
    view = !bare ? "graph" : index.run.graphs !== 1 ? "run" : timed ? "time" : "graph";
  }
  const fallback = choice?.kind === "node" ? model.nearest(choice.key, 0) : (start?.stage ?? 0);
  return {
    compile: model.number,
    stage: stage !== undefined && model.stages[stage] ? stage : fallback,
    view: model.last < 0 && view !== "run" ? "summary" : view,
    base: typeof base === "number" && model.stages[base] ? base : null,
    choice: choice === undefined ? (start?.choice ?? null) : choice,
  };
}

/**
 * `change`, with what carries over from `now`. Another compile keeps the view and, unless
 * something is wrong there, the stage. "Against" lasts only as long as the stage does.
 * @param {Scene} now @param {Model} model the one that `change` is for
 * @param {Partial<State>} change @returns {Partial<State>}
 */
export function carried(now, model, change) {
  if (model === now.model) {
    const moves = (change.stage ?? now.stage) !== now.stage;
    return { ...now, base: moves ? null : now.base, ...change };
  }
  const was = now.model.stages[now.stage];
  const twin = model.stages.find(({ phase, name }) => phase === was?.phase && name === was.name);
  return { view: now.view, ...(opening(model) ?? { stage: twin?.index }), ...change };
}
