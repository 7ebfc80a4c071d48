// What a query could mean, in any compile: first what `why` takes it for, then what is like it.

import { COLUMNS, chosenNode, stageFor } from "./choice.js";
import { showing } from "./links.js";
import { squeeze } from "./pasted.js";
import { meanings } from "./readings.js";
import { compileName } from "./recording.js";
import { opening } from "./state.js";

const EXACT = 60;
const EACH = 12;

/** @param {Scene} scene @param {Model[]} models @param {string} query @returns {Hit[]} */
export function search(scene, models, query) {
  const text = squeeze(query);
  if (!text) return [];
  const exact = meanings(models, scene.index, text).map((one) => inSight(scene, one));
  // Of equal meanings, the one that is on the screen goes first. An error has no such equals.
  if (!exact[0]?.clue) exact.sort((a, b) => nearness(scene, b) - nearness(scene, a));
  /** @type {Map<string, Hit>} */
  const hits = new Map();
  [...exact.slice(0, EXACT), ...similar(scene, models, text)].forEach((found, place) => {
    const { model, choice, clue, stage } = found;
    const what = choice ? [choice.kind, choice.key] : [clue?.kind, clue?.stage, clue?.place, stage];
    const key = [model.number, ...what].join();
    if (!hits.has(key)) hits.set(key, hitOf(scene, found, place < Math.min(EXACT, exact.length)));
  });
  return [...hits.values(), ...events(scene, text)];
}

/** The graph breaks and recompiles whose reason has the text. @param {Scene} scene @param {string} text @returns {Hit[]} */
function events({ index, compile }, text) {
  const rows = index.run.rows.filter((row) => row.kind !== "graph");
  return rows
    .filter((row) => `${row.reason}: ${row.explanation}`.toLowerCase().includes(text.toLowerCase()))
    .slice(0, EACH)
    .map(({ kind, reason, line }) => ({
      ...{ kind, title: reason ?? "", detail: line, where: "", exact: false, compile, node: null },
      change: () => ({ view: "run" }),
    }));
}

/**
 * Tracing makes a node anew under its old name. In an earlier stage, the name means the old one.
 * @param {Scene} scene @param {Meaning} found @returns {Meaning}
 */
function inSight(scene, found) {
  const { model, choice } = found;
  if (model !== scene.model || choice?.kind !== "node" || found.stage !== undefined) return found;
  let key = choice.key;
  const { name } = model.node(key, scene.stage);
  for (let left = model.lineage(key).generations; left && !model.holds(key, scene.stage); left--) {
    key = model.lineage(key).parents[0];
  }
  const same = model.holds(key, scene.stage) && model.node(key, scene.stage).name === name;
  return same ? { model, choice: { kind: "node", key } } : found;
}

/** @param {Scene} scene @param {Meaning} found */
function nearness(scene, { model, choice }) {
  if (model !== scene.model) return 0;
  return choice?.kind === "node" && model.holds(choice.key, scene.stage) ? 2 : 1;
}

/** @param {Scene} scene @param {Meaning} found @param {boolean} exact @returns {Hit} */
function hitOf(scene, { model, choice, clue, stage }, exact) {
  const compile = model.number;
  const from = stage ?? (model === scene.model ? scene.stage : model.last);
  const [kind, title, detail] = choice
    ? [choice.kind, ...describe(model, choice, from)]
    : clue
      ? [clue.kind, ...describeClue(model, clue)]
      : ["stage", `${from} ${model.title(from)}`, model.stages[from].phase];
  /** @returns {Partial<State>} */
  function change() {
    if (choice) return { compile, ...showing({ ...scene, model, stage: from }, choice) };
    if (clue?.kind === "failure") return { compile, ...opening(model), view: "graph" };
    const at = clue?.stage ?? from;
    const key = clue?.kind === "finding" ? model.stages[at].findings[clue.place].id : null;
    const node = key === null ? null : { kind: /** @type {const} */ ("node"), key };
    return { compile, stage: at, view: "graph", ...(clue && { choice: node }) };
  }
  const where = scene.index.compiles.length > 1 ? compileName(scene.index, compile) : "";
  return { kind, title, detail, where, exact, compile, node: chosenNode(model, choice), change };
}

/** @param {Model} model @param {Clue} clue @returns {[string, string]} */
function describeClue(model, { kind, stage, place }) {
  if (kind === "failure") return [model.data.ending?.headline ?? "", ""];
  const { findings, messages } = model.stages[stage];
  const text = kind === "finding" ? findings[place].message : messages[place][1];
  return [text ?? "", `${stage} ${model.title(stage)}`];
}

/** @param {Model} model @param {Choice} choice @param {number} stage @returns {[string, string]} */
function describe(model, choice, stage) {
  const { kind, key } = choice;
  const { kernels, layers, sources, strings, history } = model.data;
  if (kind === "layer") return [layers[key][2], model.title(layers[key][1])];
  if (kind === "line") return [model.place(key) ?? "", sources[key][2]];
  if (kind === "kernel") return [kernels[key].name, kernels[key].engine];
  if (kind !== "node") return [strings[key], "all its nodes"];
  const at = stageFor(model, choice, stage);
  const { name, target, module, source } = model.node(key, at);
  const alias = history[key].map((row) => strings[row[1]]).find((other) => other !== name);
  const notes = [alias && `also named ${alias}`, at !== stage && `in stage ${at}`];
  return [name, [target, module, model.place(source), ...notes].filter(Boolean).join(" · ")];
}

/** Whatever has the text as part of its name. @param {Scene} scene @param {Model[]} models @param {string} text */
function similar(scene, models, text) {
  const needle = text.replace(/^%|^torch\.ops\./, "").toLowerCase();
  /** 0 for no match, 3 for the whole text. @param {string} candidate */
  const score = (candidate) => {
    const at = needle ? candidate.toLowerCase().indexOf(needle) : -1;
    return at < 0 ? 0 : at > 0 ? 1 : candidate.length > needle.length ? 2 : 3;
  };
  /** The best of each kind, best first. @type {Record<string, {found: Meaning, score: number}[]>} */
  const kept = { op: [], module: [], node: [], layer: [], kernel: [], line: [], stage: [] };
  for (const model of [scene.model, ...models.filter((other) => other !== scene.model)]) {
    /** @param {Choice["kind"] | "stage"} kind @param {number} key @param {number} score */
    const offer = (kind, key, score) => {
      if (score <= (kept[kind][EACH - 1]?.score ?? 0)) return;
      const found = { model, ...(kind === "stage" ? { stage: key } : { choice: { kind, key } }) };
      kept[kind] = [...kept[kind], { found, score }].sort((a, b) => b.score - a.score);
      kept[kind].splice(EACH);
    };
    const { subjects, sources, strings } = model.data;
    const scores = strings.map(score);
    const { nodes, ops } = scan(model, scores, model === scene.model ? scene.stage : -1);
    for (const key of ops) offer("op", key, scores[key] + 0.5);
    for (const key of subjects.module) offer("module", key, scores[key] && scores[key] + 0.45);
    for (const [id, found] of nodes) offer("node", id, found);
    for (const [key, name] of model.layerNames.entries()) offer("layer", key, score(name) && 1);
    for (const [key, { name, nodes }] of model.data.kernels.entries()) {
      if (nodes.length) offer("kernel", key, score(name) && 1);
    }
    for (const [key, [, , code]] of sources.entries()) {
      offer("line", key, score(model.place(key) ?? "") || (score(code) && 1));
    }
    for (const { index, name } of model.stages) offer("stage", index, score(name));
  }
  const all = Object.values(kept).flat();
  return all.sort((a, b) => b.score - a.score).map(({ found }) => found);
}

/**
 * Score every node and op. A node that has the name in `stage` beats one that had it
 * at another time, and an op beats the input of a submodule that is named after it.
 * @param {Model} model @param {number[]} scores @param {number} stage
 */
function scan(model, scores, stage) {
  /** @type {Map<Id, number>} */
  const nodes = new Map();
  /** @type {Set<Interned>} */
  const ops = new Set();
  const [input, call] = ["placeholder", "call_function"].map((x) => model.data.strings.indexOf(x));
  model.data.history.forEach((versions, id) => {
    for (const row of versions) {
      const name = row[1];
      if (scores[row[COLUMNS.op]] && row[2] === call) ops.add(row[COLUMNS.op]);
      if (!scores[name]) continue;
      const current = model.holds(id, stage) && model.row(id, stage)[1] === name;
      const score = scores[name] + (current ? 0.3 : 0) + (row[2] === input ? 0 : 0.1);
      nodes.set(id, Math.max(score, nodes.get(id) ?? 0));
    }
  });
  return { nodes, ops };
}
