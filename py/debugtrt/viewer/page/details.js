// All that is known about the selection.

import { COLUMNS, chosenNode } from "./choice.js";
import { count, facts, h, paged } from "./dom.js";
import { historyList } from "./history.js";
import { choiceLink, nodeLink, nodeLinks } from "./links.js";
import { findingNotice } from "./notices.js";
import { reasonOf } from "./partitions.js";
import { go } from "./state.js";
import { pathOf } from "./tree.js";

/** @param {Scene} scene @returns {Content} */
export function details(scene) {
  const { model, choice } = scene;
  if (!choice) {
    return h(
      "p.empty",
      {},
      "Select a node to see where it came from and what became of it. Select a source line or a layer to light up its nodes.",
    );
  }
  const id = chosenNode(model, choice);
  return id === null ? aboutMany(scene, choice) : aboutNode(scene, choice, id);
}

/** @param {string} kind @param {string | null} name */
function title(kind, name) {
  const clear = h(
    "button",
    { click: () => go({ choice: null }), "aria-label": "Clear the selection" },
    "✕",
  );
  return h("div.title", {}, h("h2.code", {}, name), h("span.dim", {}, kind), clear);
}

/** @param {Scene} scene @param {Choice} choice */
function aboutMany(scene, { kind, key }) {
  const { model, lit, stage } = scene;
  const rows = paged(lit, 30, (id) =>
    h("div", {}, nodeLink(scene, id), h("span.dim", {}, ` ${model.node(id, stage).target}`)),
  );
  return [
    title(kind, kind === "line" ? model.place(key) : model.text(key)),
    kind === "line" && h("pre", {}, model.data.sources[key][2]),
    h("h3", {}, `${count(lit.length, "node")} in this stage`),
    rows,
  ];
}

/** Where the node ends up. Null if it is erased, or if that is unknown. @param {Model} model @param {Id} id */
function placement(model, id) {
  const fallback = model.data.report?.fallbacks.find((found) => found.id === id);
  if (fallback) return `PyTorch, ${fallback.segment}: ${reasonOf(fallback)}`;
  const path = pathOf(model.tree(model.last), id);
  const segment = model.data.report?.segments.find(({ name }) => name === path?.split(".")[0]);
  return segment?.runs_in === "tensorrt" ? `TensorRT, ${path}` : null;
}

/** What stands for a node in a stage that does not have it. @param {Scene} scene @param {Id} id */
function absence(scene, id) {
  const { model, stage, lit } = scene;
  const { madeBy, erasedBy } = model.lineage(id);
  const early = stage < madeBy;
  const lead = early ? `Not made until stage ${madeBy}.` : `Erased by stage ${erasedBy}.`;
  const tie = lit.length > 0 && (early ? " It comes from " : " It is now ");
  return h("div.notice", {}, lead, tie, nodeLinks(scene, lit));
}

/** @param {Scene} scene @param {Choice} choice @param {Id} id */
function aboutNode(scene, choice, id) {
  const { model } = scene;
  const stage = model.nearest(id, scene.stage);
  const { name, value, module, source, inputs } = model.node(id, stage);
  const { layers } = model.lineage(id);
  const layer = choice.kind === "layer" && model.data.layers[choice.key];
  const code = source >= 0 && [
    choiceLink(scene, { kind: "line", key: source }, model.place(source)),
    h("pre", {}, model.data.sources[source][2]),
  ];
  // Those of the current stage are above the drawing.
  const findings = model.stages
    .filter(({ index }) => index !== scene.stage)
    .flatMap((at) =>
      at.findings
        .filter((found) => found.id === id)
        .map((found) => findingNotice(scene, at, found)),
    );
  const layerRows = paged(layers, 8, (key) => {
    const [, , label, , outputs] = model.data.layers[key];
    return h(
      "div",
      {},
      choiceLink(scene, { kind: "layer", key }, label),
      h("div.dim.code", {}, outputs),
    );
  });
  return [
    layer && [
      title("layer", layer[2]),
      facts([
        ["type", layer[3]],
        ["outputs", layer[4]],
        ["engine", model.stages[layer[1]].path],
      ]),
    ],
    layer ? h("h3", {}, "Made for ", nodeLink(scene, id)) : title("node", name),
    stage !== scene.stage && absence(scene, id),
    findings,
    facts([
      ["call", h("div.code.call", {}, model.call(id, stage))],
      ["value", h("span.code", {}, value ?? "unknown")],
      ["your code", code || "unknown"],
      [
        "module",
        module &&
          choiceLink(scene, { kind: "module", key: model.row(id, stage)[COLUMNS.module] }, module),
      ],
      ["runs in", placement(model, id)],
      ["inputs", nodeLinks(scene, inputs, stage)],
      ["users", nodeLinks(scene, model.users(id, stage), stage)],
    ]),
    h("h3", {}, "History"),
    historyList(scene, id),
    layers.length > 0 && [h("h3", {}, count(layers.length, "TensorRT layer")), layerRows],
  ];
}
