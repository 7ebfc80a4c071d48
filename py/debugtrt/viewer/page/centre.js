import { litBy } from "./choice.js";
import { baseOf, diffBar, diffText } from "./diff.js";
import { byId, count, duration, fill, h } from "./dom.js";
import { Drawing } from "./drawing.js";
import { banner, troubles } from "./notices.js";
import { partitionSheet } from "./partitions.js";
import { go, VIEWS } from "./state.js";
import { summarySheet } from "./summary.js";

const TITLES = {
  graph: "Graph",
  diff: "Diff",
  text: "Text diff",
  partitions: "Partitions",
  summary: "Summary",
};

/** The middle of the page, for one compile. */
export class Centre {
  #graph = new Drawing();
  #panes = [new Drawing(), new Drawing()];
  #captions = [h("div.caption"), h("div.caption")];
  #pair = h(
    "div.pair",
    {},
    this.#panes.map((pane, side) => h("div", {}, this.#captions[side], pane.element)),
  );
  #controls = h("div.controls");
  #body = h("div.body");
  #diff = h("div.diff", {}, this.#controls, this.#body);
  /** A sheet is kept while only the selection changes, and with it how far it is scrolled. */
  #sheet = { key: "", element: h("div") };

  /** The drawings that are in sight. */
  get drawings() {
    return [this.#graph, ...this.#panes].filter(({ element }) => element.isConnected);
  }

  /** @param {Scene} scene */
  show(scene) {
    const { model, stage, view, lit } = scene;
    fill(byId("bar"), bar(scene));
    fill(byId("banner"), banner(scene));
    if (view === "graph") {
      fill(byId("view"), this.#graph.element);
      this.#graph.show({ scene, stage, lit, marks: troubles(model), sights: [] });
    } else if (view === "diff" || view === "text") {
      this.#showDiff(scene);
    } else {
      const make = view === "partitions" ? partitionSheet : summarySheet;
      fill(
        byId("view"),
        this.#kept(view, () => make(scene)),
      );
    }
  }

  /** @param {string} key @param {() => HTMLElement} make */
  #kept(key, make) {
    if (this.#sheet.key !== key) this.#sheet = { key, element: make() };
    return this.#sheet.element;
  }

  /** @param {Scene} scene */
  #showDiff(scene) {
    const { model, stage, choice } = scene;
    const base = baseOf(scene);
    const marks = base < 0 ? new Map() : model.changes(base, stage);
    fill(byId("view"), this.#diff);
    fill(this.#controls, diffBar(scene, marks));
    if (base < 0) {
      fill(this.#body, h("p.empty", {}, "This is the first stage. Choose one to compare it with."));
    } else if (scene.view === "text") {
      fill(
        this.#body,
        this.#kept(`${base} ${stage}`, () => diffText(scene, marks)),
      );
      const lit = new Set([...scene.lit, ...litBy(model, choice, base)]);
      for (const row of this.#body.querySelectorAll("[data-id]")) {
        row.classList.toggle("lit", lit.has(Number(row.getAttribute("data-id"))));
      }
      const chosen =
        choice?.kind === "node" && this.#body.querySelector(`[data-id="${choice.key}"]`);
      if (chosen) chosen.scrollIntoView({ block: "nearest" });
    } else {
      fill(this.#body, this.#pair);
      const changed = [...marks.keys()].slice(0, 40);
      [base, stage].forEach((at, side) => {
        // Both sides go to the same change: to the node, or else to what is next to it.
        const sights = changed.flatMap((key) => {
          const found = litBy(model, { kind: "node", key }, at);
          return found.length ? found : model.node(key, side ? base : stage).inputs;
        });
        fill(this.#captions[side], side ? "To " : "From ", h("b", {}, `${at} ${model.title(at)}`));
        this.#panes[side].show({ scene, stage: at, lit: litBy(model, choice, at), marks, sights });
      });
    }
  }
}

/** @param {Scene} scene */
function bar({ model, stage, view }) {
  const findings = model.stages.reduce((sum, found) => sum + model.faults(found).length, 0);
  const tabs = VIEWS.map((name) =>
    h(
      "button",
      { click: () => go({ view: name }), "aria-current": name === view, "data-key": name },
      TITLES[name],
      name === "summary" && findings > 0 && h("span.pill", {}, count(findings, "finding")),
    ),
  );
  const shown = view !== "summary" && view !== "partitions" && model.stages[stage];
  const tree = model.tree(stage);
  const graph = shown ? tree.graphs.get(shown.path) : undefined;
  const size = graph?.parent ? graph.size - 1 : tree.nodes.size;
  const remarks = shown && ` · ${count(size, "node")} · ${duration(shown.elapsed)}`;
  return [
    h("div.tabs", {}, tabs),
    shown &&
      h(
        "div.heading",
        {},
        h("b", {}, `${stage} ${model.title(stage)}`),
        h("span.dim", {}, remarks),
      ),
  ];
}
