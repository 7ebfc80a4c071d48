// The life of one node, oldest event first.

import { h } from "./dom.js";
import { nodeLink, nodeLinks, stageLink } from "./links.js";

/** @param {Scene} scene @param {Id} id @returns {Content} */
function making(scene, id) {
  const { madeBy, how, parents, folded } = scene.model.lineage(id);
  const node = nodeLink(scene, id, madeBy);
  if (madeBy === 0) return ["has ", node, ", from your model"];
  if (!parents.length) return ["made ", node, " from nodes unknown"];
  return [
    ["made ", node, " from ", nodeLinks(scene, parents, madeBy - 1)],
    h("span.dim", {}, ` [${how}]`),
    folded.length > parents.length &&
      h("div", {}, "folded: ", nodeLinks(scene, folded, madeBy - 1)),
  ];
}

/** @param {Model} model @param {Id} id @param {number} before @param {number} after */
function edits(model, id, before, after) {
  const [was, now] = [model.node(id, before), model.node(id, after)];
  const edited = model.look(id, before) !== model.look(id, after);
  const called = model.call(id, before);
  const rewired =
    was.target !== now.target || was.args !== now.args || `${was.inputs}` !== `${now.inputs}`;
  return [
    was.name !== now.name && h("div", {}, `renamed ${was.name} to ${now.name}`),
    edited && rewired && h("div", {}, "edited it; it was ", h("span.code", {}, called)),
    was.value !== now.value &&
      h("div", {}, `changed its value from ${was.value ?? "unknown"} to ${now.value ?? "unknown"}`),
  ].filter(Boolean);
}

/** @param {Scene} scene @param {Id} id */
export function historyList(scene, id) {
  const { model } = scene;
  const { generations, erasedBy, heirs } = model.lineage(id);
  const line = [id];
  while (line.length <= generations) line.unshift(model.lineage(line[0]).parents[0]);
  /** @type {[number, Content][]} */
  const events = line.map((step) => [model.lineage(step).madeBy, making(scene, step)]);

  const stages = model.data.history[id].map(([stage]) => stage);
  for (const stage of stages.slice(1)) {
    const found = edits(model, id, stage - 1, stage);
    if (found.length) events.push([stage, found]);
  }
  if (erasedBy >= 0) {
    events.push([
      erasedBy,
      ["erased it", heirs.length > 0 && ": now ", nodeLinks(scene, heirs, erasedBy)],
    ]);
  }
  const items = events.map(([stage, what]) =>
    h("li", {}, stageLink(model, stage), h("div", {}, what)),
  );
  return h("ol.history", {}, items);
}
