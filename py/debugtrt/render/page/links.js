// Buttons that lead to a node, a stage or a set of nodes.

import { chosenNode, stageFor } from "./choice.js";
import { baseOf } from "./diff.js";
import { h, paged } from "./dom.js";
import { go } from "./state.js";

/** Whether either side of the diff on the screen has the node. @param {Scene} scene @param {Id | null} id */
function isInDiff(scene, id) {
  const sides = scene.view === "diff" ? [baseOf(scene), scene.stage] : [];
  return id !== null && sides.some((side) => scene.model.holds(id, side));
}

/**
 * The change that brings a choice into a drawing.
 * @param {Scene} scene @param {Choice} choice @returns {Partial<State>}
 */
export function showing(scene, choice) {
  const { model, stage, view } = scene;
  if (isInDiff(scene, chosenNode(model, choice))) return { choice, stage, view };
  const drawn = view === "diff" ? view : "graph";
  return { choice, stage: stageFor(model, choice, stage), view: drawn };
}

/** @param {Scene} scene @param {Choice} choice @param {Content} label */
export function choiceLink(scene, choice, label) {
  return h("button.link.code", { click: () => go(showing(scene, choice)) }, label);
}

/** @param {Scene} scene @param {Id} id @param {number} stage */
export function nodeLink(scene, id, stage = scene.stage) {
  const at = scene.model.nearest(id, stage);
  const { name, target } = scene.model.node(id, at);
  const link = choiceLink(
    isInDiff(scene, id) ? scene : { ...scene, stage: at },
    { kind: "node", key: id },
    name,
  );
  link.title = target;
  return link;
}

/** @param {Scene} scene @param {Id[]} ids @param {number} stage */
export function nodeLinks(scene, ids, stage = scene.stage) {
  const links = paged([...new Set(ids)], 12, (id) => nodeLink(scene, id, stage));
  return ids.length > 0 && h("span.links", {}, links);
}

/** Leads to what the stage changed. @param {Model} model @param {number} stage @param {Content} label */
export function stageLink(model, stage, label = `${stage} ${model.title(stage)}`) {
  const changed = stage > 0 && model.stages[stage].counts.some(Boolean);
  const click = () => go({ stage, base: null, view: changed ? "diff" : "graph" });
  return h("button.link", { click }, label);
}
