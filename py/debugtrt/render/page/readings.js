// What a text means exactly. query/why.py names the readings, and says which nodes, lines,
// modules and ops each can find. Only matching the text is left to do here.

import { COLUMNS } from "./choice.js";
import { framesIn, layersIn, likeness, nodesIn } from "./pasted.js";

/** @typedef {(models: Model[], text: string) => Meaning[]} Reading */

/**
 * @param {Model[]} all the newest first
 * @param {Index} index @param {string} text squeezed @returns {Meaning[]}
 */
export function meanings(all, { newestRun, readings }, text) {
  const newest = all.filter(({ number }) => newestRun.includes(number));
  /** @type {Record<string, Reading>} */
  const matchers = {
    name: byName,
    layer: (models) => layers(models, (name) => name === text),
    line: byLine,
    module: (models) => byText(models, "module", text),
    op: (models) => byText(models, "op", text.replace(/^torch\.ops\./, "")),
    trouble: () => said(all, ["failure", "finding"], text),
    naming_layers: namingLayers,
    naming_nodes: namingNodes,
    logged: (models) => said(models, ["logged"], text),
    traceback: asTraceback,
  };
  for (const name of readings) {
    for (const scope of newest.length < all.length ? [newest, all] : [all]) {
      const found = matchers[name](scope, text);
      if (found.length) return found;
    }
  }
  return [];
}

/** @param {Model} model @param {Choice["kind"]} kind @param {number} key @returns {Meaning} */
const meaning = (model, kind, key) => ({ model, choice: { kind, key } });

/** The nodes that `why` takes a name for. @param {Model} model @param {string} name @param {1 | 2} level */
function named(model, name, level) {
  const key = model.data.strings.indexOf(name);
  /** @type {Id[]} */
  const ids = [];
  if (key < 0) return ids;
  model.data.history.forEach((rows, id) => {
    if (rows.some((row) => row[1] === key && row[COLUMNS.meant] >= level)) ids.unshift(id);
  });
  return ids;
}

/** @type {Reading} */
function byName(models, text) {
  const [, name, at] = text.match(/^%?(\w+)(?:@([0-9]{1,9}))?$/) ?? [];
  if (!name) return [];
  return models.flatMap((model) => {
    if (!at) return named(model, name, 1).map((id) => meaning(model, "node", id));
    const stage = Number(at);
    const ids = [...model.tree(stage).nodes.keys()].filter(
      (n) => model.node(n, stage).name === name,
    );
    const real = ids.filter((id) => {
      const { standsFor } = model.lineage(id);
      return standsFor < 0 || (model.node(id).op === "call_function" && !ids.includes(standsFor));
    });
    return (real.length ? real : ids).map((id) => ({ ...meaning(model, "node", id), stage }));
  });
}

/** @param {Model[]} models @param {(name: string) => boolean} wanted */
function layers(models, wanted) {
  return models.flatMap((model) =>
    model.layerNames.flatMap((name, key) => (wanted(name) ? [meaning(model, "layer", key)] : [])),
  );
}

/** @param {Model[]} models @param {keyof Packed["subjects"]} kind @param {(model: Model, key: number) => boolean} wanted */
function subjects(models, kind, wanted) {
  return models.flatMap((model) =>
    model.data.subjects[kind].flatMap((key) =>
      wanted(model, key) ? meaning(model, kind, key) : [],
    ),
  );
}

/** @type {Reading} */
function byLine(models, text) {
  const [, path, number] = text.replaceAll("\\", "/").match(/^(.+):([0-9]{1,9})$/) ?? [];
  if (!path) return [];
  const ending = `/${path.replace(/^(\.\/)?\/*/, "")}`;
  return subjects(models, "line", (model, key) => {
    const [file, line] = model.data.sources[key];
    return line === Number(number) && `/${file}`.replaceAll("\\", "/").endsWith(ending);
  });
}

/** @param {Model[]} models @param {"module" | "op"} kind @param {string} text */
function byText(models, kind, text) {
  return subjects(models, kind, (model, key) => model.text(key) === text);
}

/** @param {Model[]} models @param {Clue["kind"][]} kinds @param {string} text @returns {Meaning[]} */
function said(models, kinds, text) {
  const scored = models.flatMap((model) =>
    model.data.clues
      .filter(({ kind }) => kinds.includes(kind))
      .map((clue) => ({ model, clue, score: likeness(clue, text) })),
  );
  const best = scored.reduce((most, { score }) => Math.max(most, score), 1);
  return scored.filter(({ score }) => score === best);
}

/** @type {Reading} */
function namingLayers(models, text) {
  const found = layersIn(
    text,
    models.flatMap((model) => model.layerNames),
  );
  return layers(models, (name) => found.has(name));
}

/** @type {Reading} */
function namingNodes(models, text) {
  return nodesIn(text).flatMap(([name, line]) => {
    const found = models.flatMap((model) => named(model, name, 2).map((id) => ({ model, id })));
    const there = found.filter(({ model, id }) => model.place(model.node(id).source) === line);
    return (there.length ? there : found).map(({ model, id }) => ({
      ...meaning(model, "node", id),
      stage: model.nearest(id, model.last),
    }));
  });
}

/** @type {Reading} */
function asTraceback(models, text) {
  for (const line of framesIn(text)) {
    const found = byLine(models, line);
    if (found.length) return found;
  }
  return [];
}
