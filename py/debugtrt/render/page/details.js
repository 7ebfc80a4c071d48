// All that is known about the selection: what `why` says, and what depends on the stage shown.

import { COLUMNS, chosenNode } from "./choice.js";
import { count, facts, h, paged } from "./dom.js";
import { span, verdict } from "./gauges.js";
import { choiceLink, nodeLink, nodeLinks, stageLink } from "./links.js";
import { findingNotice, told } from "./notices.js";
import { phrase, worded } from "./phrases.js";
import { go } from "./state.js";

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

/** The kernels that hold a node of a module, or of one inside it. @param {Scene} scene @param {string | null} module */
function kernelsIn(scene, module) {
  const found = scene.model.data.kernels.filter(({ modules }) =>
    modules.some((path) => `${path}.`.startsWith(`${module}.`)),
  );
  return paged(found, 8, ({ link }) => h("div", {}, phrase(scene, link)));
}

/** @param {Scene} scene @param {Choice} choice */
function aboutMany(scene, { kind, key }) {
  const { model, lit, stage } = scene;
  const rows = paged(lit, 30, (id) =>
    h("div", {}, nodeLink(scene, id), h("span.dim", {}, ` ${model.node(id, stage).target}`)),
  );
  const kernel = kind === "kernel" && model.data.kernels[key];
  return [
    title(kind, kernel ? kernel.label : kind === "line" ? model.place(key) : model.text(key)),
    kernel && facts(worded(scene, kernel.rows)),
    kind === "module" && facts([["kernels", kernelsIn(scene, model.text(key))]]),
    kind === "line" && h("pre", {}, model.data.sources[key][2]),
    h("h3", {}, `${count(lit.length, "node")} in this stage`),
    rows,
  ];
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

/** All the calls that led to a node. @param {Scene} scene @param {VersionRow} row */
function callStack(scene, row) {
  const { sources, stacks } = scene.model.data;
  const stack = stacks[row[COLUMNS.stack]] ?? [];
  const title = h("summary", {}, `${count(stack.length, "call")}, outermost first`);
  const calls = stack.map((key) =>
    h(
      "li",
      {},
      choiceLink(scene, { kind: "line", key }, scene.model.place(key)),
      sources[key][3] && h("span.dim", {}, ` ${sources[key][3]}`),
      sources[key][2] && h("pre", {}, sources[key][2]),
    ),
  );
  return stack.length > 1 && h("details", {}, title, h("ol.calls", {}, calls));
}

/** @param {Model} model @param {Id} id @param {number} stage */
function rangeRow(model, id, stage) {
  const range = model.range(id, stage);
  if (!range) return null;
  const said = h(range.state === "fits" ? "span" : "b.erased", {}, verdict(range));
  const how = ["in float32 on the CPU, after ", stageLink(model, range.stage)];
  return [h("span.code", {}, span(range)), ", ", said, h("div.dim", {}, how)];
}

/** The node's layers. A network's fault is set beside them. @param {Scene} scene @param {Id} id */
function layerSection(scene, id) {
  const { model } = scene;
  const { layers } = model.lineage(id);
  const owners = new Set(layers.map((key) => model.data.layers[key][0]));
  const faults = model.stages
    .flatMap(({ findings }) => findings)
    .filter((found) => found.layers.length && owners.has(found.id ?? -1));
  const values = faults
    .flatMap((found) => found.facts)
    .filter(([label]) => label === "right" || label === "wrong")
    .map(
      ([label, text]) =>
        /** @type {[string, Content]} */ ([
          label,
          h(label === "right" ? "span.code.created" : "span.code.erased", {}, text),
        ]),
    );
  const rows = paged(layers, 8, (key) => {
    const [, , label, , outputs] = model.data.layers[key];
    const named = faults.some((found) => found.layers.includes(label));
    const link = choiceLink(scene, { kind: "layer", key }, label);
    return h(named ? "div.suspect" : "div", {}, link, h("div.dim.code", {}, outputs));
  });
  const heading = h("h3", {}, count(layers.length, "TensorRT layer"));
  const element =
    layers.length > 0 && h("div.layers", {}, heading, values.length > 0 && facts(values), rows);
  return { element, isFaulty: faults.length > 0 };
}

/** @param {Scene} scene @param {Choice} choice @param {Id} id */
function aboutNode(scene, choice, id) {
  const { model } = scene;
  const stage = model.nearest(id, scene.stage);
  const { name, value, inputs } = model.node(id, stage);
  const [code, place, history] = model.data.answers[id];
  const layers = layerSection(scene, id);
  const layer = choice.kind === "layer" && model.data.layers[choice.key];
  // Those of the current stage are above the drawing.
  const findings = model.stages
    .filter(({ index }) => index !== scene.stage)
    .flatMap((at) =>
      told(at)
        .filter((found) => found.id === id)
        .map((found) => findingNotice(scene, at, found)),
    );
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
    layers.isFaulty && layers.element,
    facts([
      ["call", h("div.code.call", {}, model.call(id, stage))],
      ["value", h("span.code", {}, value ?? "unknown")],
      ["range", rangeRow(model, id, stage)],
      ...worded(scene, code),
      ["call stack", callStack(scene, model.row(id, stage))],
      ...worded(scene, place),
      ...worded(scene, model.data.kernelRows[id]),
      ["inputs", nodeLinks(scene, inputs, stage)],
      ["users", nodeLinks(scene, model.users(id, stage), stage)],
    ]),
    h("h3", {}, "History"),
    h("div.history", {}, facts(worded(scene, history))),
    !layers.isFaulty && layers.element,
  ];
}
