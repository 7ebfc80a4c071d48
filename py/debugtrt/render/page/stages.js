import { byId, count, duration, fill, h } from "./dom.js";
import { told } from "./notices.js";
import { SIGNS } from "./shapes.js";
import { go } from "./state.js";

/** Whether there is nothing to see. @param {Model} model @param {Stage} stage */
function isQuiet(model, { index, counts, findings, messages, layers, skipped, cached }) {
  const ends = index === 0 || index === model.last;
  const told = findings.length || messages.length || layers || skipped || cached;
  return !ends && !told && !counts.some(Boolean);
}

/** The list down the side, for one compile. */
export class StageList {
  /** The first stages of the phases whose unchanged stages show. @type {Set<number>} */
  #unfolded = new Set();
  /** @type {number[]} */
  #listed = [];

  /** The listed stage after or before the current one. @param {Scene} scene @param {number} step */
  neighbour({ stage }, step) {
    return this.#listed[this.#listed.indexOf(stage) + step] ?? stage;
  }

  /** @param {Scene} scene */
  show(scene) {
    const { model } = scene;
    /** @type {Stage[][]} */
    const phases = [];
    for (const stage of model.stages) {
      if (phases.at(-1)?.[0].phase === stage.phase) phases.at(-1)?.push(stage);
      else phases.push([stage]);
    }
    this.#listed = [];
    const { running } = model.data;
    const list = byId("stages");
    fill(
      list,
      phases.map((stages) => this.#phase(scene, stages)),
      running !== null && h("p.erased", {}, `${running} was running when the recording ends.`),
    );
    list.querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Scene} scene @param {Stage[]} stages */
  #phase(scene, stages) {
    const [{ index: first, phase }] = stages;
    const open = this.#unfolded.has(first);
    const quiet = new Set(stages.filter((stage) => isQuiet(scene.model, stage)));
    const listed = stages.filter(
      (stage) => open || !quiet.has(stage) || stage.index === scene.stage,
    );
    this.#listed.push(...listed.map(({ index }) => index));
    const click = () => {
      if (!this.#unfolded.delete(first)) this.#unfolded.add(first);
      const list = byId("stages");
      const { scrollTop } = list;
      this.show(scene);
      list.scrollTop = scrollTop;
    };
    const fold = { click, "aria-expanded": open, "data-key": `fold ${first}` };
    const elapsed = stages.reduce((sum, stage) => sum + stage.elapsed, 0);
    return h(
      "section",
      {},
      h("h2", {}, h("span", {}, phase.replaceAll("_", " ")), h("span", {}, duration(elapsed))),
      listed.map((stage) => row(scene, stage)),
      quiet.size > 0 && h("button.fold", fold, `${open ? "▾" : "▸"} ${quiet.size} unchanged`),
    );
  }
}

/** @param {Scene} scene @param {Stage} stage */
function row({ model, stage: current, view }, stage) {
  const { index, counts, layers, runsIn } = stage;
  const findings = told(stage);
  const changes = /** @type {Mark[]} */ (["created", "erased", "edited"]).map((mark, place) => {
    const title = `${count(counts[place], "node")} ${mark}`;
    return (
      index > 0 &&
      counts[place] > 0 &&
      h(`span.${mark}`, { title }, SIGNS[mark] + count(counts[place]))
    );
  });
  const faults = model.faults(stage).length;
  const remarks = [
    findings.length > faults && count(findings.length - faults, "note"),
    index === 0 && count(counts[0], "node"),
    stage.phase === "submodule" && (runsIn === "tensorrt" ? "TensorRT" : "PyTorch"),
    layers > 0 && count(layers, "layer"),
    stage.skipped && "skipped",
    stage.cached && "cached",
    stage.messages.length > 0 && `${stage.messages.length} logged`,
  ];
  const click = () =>
    go({ stage: index, view: view === "diff" || view === "text" ? view : "graph" });
  const title = model.title(index);
  return h(
    "button.stage",
    { click, title, "aria-current": index === current, "data-key": index },
    h("span.number", {}, `${index}`),
    h("span.name", {}, title),
    h(
      "span.remarks",
      {},
      stage.failed && h("b.erased", {}, "✕ failed"),
      faults > 0 && h("b.edited", {}, `! ${count(faults, "finding")}`),
      changes,
      remarks.map((text) => text && h("span", {}, text)),
      h("span.time", {}, duration(stage.elapsed)),
    ),
  );
}
