// What a text means exactly. These are the readings of query/why.py, in its order.

import { COLUMNS, matcher } from "./choice.js";
import { framesIn, layersIn, likeness, nodesIn } from "./pasted.js";

/** @typedef {(models: Model[], text: string) => Meaning[]} Reading */

/**
 * @param {Model[]} all the newest first
 * @param {number[]} newestRun @param {string} text squeezed @returns {Meaning[]}
 */
export function meanings(all, newestRun, text) {
  const newest = all.filter(({ number }) => newestRun.includes(number));
  /** @type {Reading[]} */
  const readings = [
    byName,
    (models) => layers(models, (name) => name === text),
    byLine,
    (models) => byText(models, "module", text),
    (models) => byText(models, "op", text.replace(/^torch\.ops\./, "")),
    () => said(all, ["failure", "finding"], text),
    namingLayers,
    namingNodes,
    (models) => said(models, ["logged"], text),
    asTraceback,
  ];
  for (const reading of readings) {
    for (const scope of newest.length < all.length ? [newest, all] : [all]) {
      const found = reading(scope, text);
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
    const real = ids.filter((id) => model.lineage(id).standsFor < 0);
    return (real.length ? real : ids).map((id) => ({ ...meaning(model, "node", id), stage }));
  });
}

/** @param {Model[]} models @param {(name: string) => boolean} wanted */
function layers(models, wanted) {
  return models.flatMap((model) =>
    model.layerNames.flatMap((name, key) => (wanted(name) ? [meaning(model, "layer", key)] : [])),
  );
}

/** As `why` does, this goes by how each node ended up. @param {Meaning} found */
function hasNodes({ model, choice }) {
  if (!choice) return false;
  const matches = matcher(model, choice);
  return model.data.history.some(
    (rows, id) => matches(rows[rows.length - 1]) && model.lineage(id).standsFor < 0,
  );
}

/** @type {Reading} */
function byLine(models, text) {
  const [, path, number] = text.replaceAll("\\", "/").match(/^(.+):([0-9]{1,9})$/) ?? [];
  if (!path) return [];
  const ending = `/${path.replace(/^(\.\/)?\/*/, "")}`;
  const found = models.flatMap((model) =>
    model.data.sources.flatMap(([file, line], key) =>
      line === Number(number) && `/${file}`.replaceAll("\\", "/").endsWith(ending)
        ? [meaning(model, "line", key)]
        : [],
    ),
  );
  return found.filter(hasNodes);
}

/** @param {Model[]} models @param {"module" | "op"} kind @param {string} text */
function byText(models, kind, text) {
  const found = models.map((model) => meaning(model, kind, model.data.strings.indexOf(text)));
  return found.filter((one) => one.choice?.key !== -1 && hasNodes(one));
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
