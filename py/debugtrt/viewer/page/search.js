// What a query could mean, likeliest first.

import { COLUMNS } from "./choice.js";
import { showing } from "./links.js";

const EACH = 12;

/** Terminals and bug trackers rewrap. @param {string} text */
const squeeze = (text) => text.trim().replace(/\s+/g, " ");

/** @param {Scene} scene @param {string} query @returns {Hit[]} */
export function search(scene, query) {
  const text = squeeze(query);
  if (!text) return [];
  const { model } = scene;
  const { layers, modules, sources, strings } = model.data;
  const needle = text.replace(/^%|^torch\.ops\./, "").toLowerCase();
  /** 0 for no match, 3 for the whole text. @param {string} candidate */
  const score = (candidate) => {
    const at = candidate.toLowerCase().indexOf(needle);
    return at < 0 ? 0 : at > 0 ? 1 : candidate.length > needle.length ? 2 : 3;
  };
  // A message names nodes as %name, or as node=name in a kernel's metadata.
  const named = new Set([...text.matchAll(/(?:%|\bnode=)(\w+)/g)].map((found) => found[1]));
  const blamed = text.match(/While executing %(\w+)/)?.[1];
  const scores = strings.map((one) => (one === blamed ? 4 : named.has(one) ? 3 : score(one)));

  /** @type {(Hit & {score: number})[]} */
  const hits = failures(scene, text).map((hit) => ({ ...hit, score: 9 }));
  /**
   * @param {Choice["kind"]} kind @param {Iterable<[key: number, score: number]>} found
   * @param {(key: number) => [title: string, detail: string]} describe
   */
  function add(kind, found, describe) {
    for (const [key, score] of best(found)) {
      const [title, detail] = describe(key);
      hits.push({ kind, title, detail, score, change: () => showing(scene, { kind, key }) });
    }
  }

  const { nodes, ops } = scan(scene, scores, text.includes(" ") ? model.last : scene.stage);
  add("op", ops, (key) => [strings[key], "all its nodes"]);
  add(
    "module",
    modules.map((key) => [key, scores[key] && scores[key] + 0.25]),
    (key) => [strings[key], "all its nodes"],
  );
  add("node", nodes, (id) => describeNode(scene, id, scores));
  add(
    "layer",
    // Of the layers that a message names, one name may be the start of another.
    layers.map(([, , name], key) => [
      key,
      text.includes(name) ? 5 + name.length / 1e5 : Math.min(1, score(name)),
    ]),
    (key) => [layers[key][2], model.title(layers[key][1])],
  );
  add(
    "line",
    sources.map(([file, line, code], key) => {
      const place = model.place(key) ?? "";
      const whole = text.endsWith(`/${place}`) || text.includes(`${file}", line ${line},`);
      return [key, whole ? 3 : score(place) || Math.min(1, score(code))];
    }),
    (key) => [model.place(key) ?? "", sources[key][2]],
  );
  for (const { index, name, phase } of model.stages
    .filter((stage) => score(stage.name))
    .slice(0, EACH)) {
    const change = () => ({ stage: index, view: /** @type {View} */ ("graph") });
    hits.push({
      kind: "stage",
      title: `${index} ${model.title(index)}`,
      detail: phase,
      score: score(name),
      change,
    });
  }
  return hits.sort((a, b) => b.score - a.score);
}

/** The highest scores, without sorting them all. @param {Iterable<[number, number]>} found */
function best(found) {
  /** @type {[key: number, score: number][]} */
  let kept = [];
  for (const pair of found) {
    if (pair[1] > (kept[EACH - 1]?.[1] ?? 0))
      kept = [...kept, pair].sort((a, b) => b[1] - a[1]).slice(0, EACH);
  }
  return kept;
}

/** The compiles whose error this is. @param {Scene} scene @param {string} text @returns {Hit[]} */
function failures({ index, compile: current, model }, text) {
  const { ending } = model.data;
  return index.compiles.flatMap(({ errors }, compile) => {
    const own = compile === current && ending ? [ending.headline, ending.message ?? ""] : [];
    const known = [...errors, ...own].map(squeeze).filter(Boolean);
    const found = known.some(
      (one) => text.includes(one) || (text.includes(" ") && one.includes(text)),
    );
    const change = () => ({ compile, stage: undefined, view: undefined, choice: undefined });
    return found
      ? [{ kind: "failure", title: `Compile ${compile} failed`, detail: errors[0] ?? "", change }]
      : [];
  });
}

/**
 * Score every node and op. A node that has the name in `stage` beats one that had it
 * at another time, and an op beats the input of a submodule that is named after it.
 * @param {Scene} scene @param {number[]} scores @param {number} stage
 */
function scan({ model }, scores, stage) {
  /** @type {Map<number, number>[]} */
  const [nodes, ops] = [new Map(), new Map()];
  const placeholder = model.data.strings.indexOf("placeholder");
  model.data.history.forEach((versions, id) => {
    for (const row of versions) {
      const name = row[1];
      const op = row[2];
      const target = row[COLUMNS.op];
      if (scores[target] && model.text(op) === "call_function")
        ops.set(target, scores[target] + 0.5);
      if (!scores[name]) continue;
      const current = model.holds(id, stage) && model.row(id, stage)[1] === name;
      const score = scores[name] + (current ? 0.3 : 0) + (op === placeholder ? 0 : 0.1);
      nodes.set(id, Math.max(score, nodes.get(id) ?? 0));
    }
  });
  return { nodes, ops };
}

/** @param {Scene} scene @param {Id} id @param {number[]} scores @returns {[string, string]} */
function describeNode({ model, stage }, id, scores) {
  const at = model.nearest(id, stage);
  const { name, target, module, source } = model.node(id, at);
  const alias =
    !scores[model.row(id, at)[1]] && model.data.history[id].find((row) => scores[row[1]]);
  const notes = [alias && `also named ${model.text(alias[1])}`, at !== stage && `in stage ${at}`];
  return [name, [target, module, model.place(source), ...notes].filter(Boolean).join(" · ")];
}
