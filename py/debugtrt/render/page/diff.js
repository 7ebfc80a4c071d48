// What differs between two stages: the controls, and the text form.

import { count, h, paged } from "./dom.js";
import { SIGNS } from "./shapes.js";
import { go } from "./state.js";

/** The stage to compare with; -1 before the first. @param {State} state */
export function baseOf({ base, stage }) {
  return base ?? stage - 1;
}

/** Select the next or the previous changed node. @param {Scene} scene @param {1 | -1} step */
export function stepChange(scene, step) {
  const ids = [...scene.model.changes(baseOf(scene), scene.stage).keys()];
  const now = scene.choice?.kind === "node" ? ids.indexOf(scene.choice.key) : -1;
  const key = ids.at(now < 0 && step < 0 ? -1 : (now + step) % ids.length);
  const view = scene.view === "text" ? "text" : "diff";
  if (key !== undefined) go({ choice: { kind: "node", key }, view });
}

/** @param {Scene} scene @param {Map<Id, Mark>} marks */
export function diffBar(scene, marks) {
  const { model, base } = scene;
  const options = model.stages.map(({ index }) =>
    h("option", { value: index }, `${index} ${model.title(index)}`),
  );
  const change = () => go({ base: select.value ? Number(select.value) : null });
  const previous = h("option", { value: "" }, "the previous stage");
  const select = /** @type {HTMLSelectElement} */ (
    h("select", { change, "data-key": "base" }, previous, options)
  );
  select.value = `${base ?? ""}`;
  const sorts = [...marks.values()];
  const legend = /** @type {Mark[]} */ (["created", "erased", "edited"]).map((mark) => {
    const number = sorts.filter((sort) => sort === mark).length;
    return h(`span.legend.${mark}`, {}, `${SIGNS[mark]} ${count(number)} ${mark}`);
  });
  const click = () => stepChange(scene, 1);
  const swap = () => go({ stage: baseOf(scene), base: scene.stage });
  return [
    h("label", {}, "Against ", select),
    legend,
    marks.size > 0 && h("button", { click, "data-key": "next" }, "Next change"),
    baseOf(scene) > scene.stage &&
      h(
        "div.notice.finding",
        {},
        `This runs backwards, from stage ${base} to ${scene.stage}. `,
        h("button.link", { click: swap }, "Turn it round"),
      ),
  ];
}

/** @param {Scene} scene @param {Map<Id, Mark>} marks @param {Id | undefined} wanted a row to show */
export function diffText(scene, marks, wanted) {
  const { model, stage } = scene;
  const base = baseOf(scene);
  /** @param {Id} id @param {number} at */
  function line(id, at) {
    const { name, value, module, source } = model.node(id, at);
    const origin = [module, model.place(source)].filter(Boolean).join("  ");
    const text = `%${name}${value ? `: ${value}` : ""} = ${model.call(id, at)}`;
    return [text, origin && h("span.dim", {}, `  # ${origin}`)];
  }
  /** A new node can take the name of the one that it replaces. @param {Id} id */
  function was(id) {
    if (line(id, base)[0] !== line(id, stage)[0]) return ["was ", line(id, base)];
    const before = model.node(id, base).inputs;
    const others = model.node(id, stage).inputs.filter((input) => !before.includes(input));
    const names = others.map((input) => `%${model.node(input, stage).name}`);
    return `reads as before, but takes another node by the same name: ${names.join(", ")}`;
  }
  /** @param {[Id, Mark]} change */
  const row = ([id, mark]) =>
    h(
      `button.change.code.${mark}`,
      { click: () => go({ choice: { kind: "node", key: id } }), "data-id": id },
      h("b", {}, `${SIGNS[mark]} `),
      line(id, mark === "erased" ? base : stage),
      mark === "edited" && h("div.was", {}, was(id)),
    );
  const rows = paged([...marks], 300, row, [...marks.keys()].indexOf(wanted ?? -1));
  const same = h("p.empty", {}, "No node differs. A rename, or a move, is no change.");
  return h("div.sheet.changes", {}, marks.size ? rows : same);
}
