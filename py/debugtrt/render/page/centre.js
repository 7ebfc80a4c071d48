import { chosenNode, litBy } from "./choice.js";
import { baseOf, diffBar, diffText } from "./diff.js";
import { byId, count, duration, fill, h } from "./dom.js";
import { Drawing } from "./drawing.js";
import { banner, linkNotice, troubles } from "./notices.js";
import { partitionSheet } from "./partitions.js";
import { precisionSheet } from "./precision.js";
import { runSheet } from "./run.js";
import { go, viewsOf } from "./state.js";
import { summarySheet } from "./summary.js";
import { timeSheet } from "./time.js";
import { ownSize } from "./tree.js";

const TITLES = {
  run: "Run",
  graph: "Graph",
  diff: "Diff",
  text: "Text diff",
  partitions: "Partitions",
  summary: "Summary",
  time: "Time",
  precision: "Precision",
};
const SHEETS = {
  run: runSheet,
  partitions: partitionSheet,
  summary: summarySheet,
  time: timeSheet,
  precision: precisionSheet,
};

/** The middle of the page, for one compile. */
export class Centre {
  #graph = new Drawing();
  #panes = [new Drawing(), new Drawing()];
  #captions = [h("div.caption"), h("div.caption")];
  #pair = h(
    "div.pair",
    {},
    this.#panes.map((pane, side) => [this.#captions[side], pane.element]),
  );
  #controls = h("div.controls");
  #body = h("div.body");
  #diff = h("div.diff", {}, this.#controls, this.#body);
  /** A sheet is kept while only the selection changes, and with it how far it is scrolled. */
  #sheet = { key: "", element: h("div") };

  constructor() {
    this.#panes[0].pair(this.#panes[1]);
  }

  /** A drawing that is in sight. Its partner, if it has one, moves with it. */
  get drawing() {
    return [this.#graph, this.#panes[1]].find(({ element }) => element.isConnected);
  }

  /** Give the keyboard to what is selected, or else to the view's tab. */
  focus() {
    const sides = this.drawing === this.#graph ? [this.#graph] : this.#panes.toReversed();
    if (this.drawing && sides.some((side) => side.focus())) return;
    const row = byId("view").querySelector("button.lit");
    const tab = byId("bar").querySelector('[aria-current="true"]');
    /** @type {HTMLElement | null} */ (row ?? tab)?.focus({ preventScroll: true });
  }

  /** @param {Scene} scene */
  show(scene) {
    const { model, stage, view, lit } = scene;
    fill(byId("bar"), bar(scene));
    fill(byId("banner"), linkNotice(scene), banner(scene));
    if (view === "graph") {
      fill(byId("view"), this.#graph.element);
      this.#graph.show({ scene, stage, lit, marks: troubles(model), sights: [] });
    } else if (view === "diff" || view === "text") {
      this.#showDiff(scene);
    } else {
      fill(
        byId("view"),
        this.#kept(view, () => SHEETS[view](scene)),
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
      const lit = new Set([...scene.lit, ...litBy(model, choice, base)]);
      const wanted = [chosenNode(model, choice) ?? -1, ...lit].find((id) => marks.has(id));
      const find = () => this.#sheet.element.querySelector(`[data-id="${wanted}"]`);
      if (wanted !== undefined && !find()) this.#sheet.key = ""; // the row is on another page
      fill(
        this.#body,
        this.#kept(`${base} ${stage}`, () => diffText(scene, marks, wanted)),
      );
      for (const row of this.#body.querySelectorAll("[data-id]")) {
        row.classList.toggle("lit", lit.has(Number(row.getAttribute("data-id"))));
      }
      find()?.scrollIntoView({ block: "nearest" });
    } else {
      fill(this.#body, this.#pair);
      const changed = [...marks.keys()].slice(0, 40);
      const [from, to] = [base, stage].map((at, side) => {
        // Both sides go to the same change: to the node, or else to what is next to it.
        const sights = changed.flatMap((key) => {
          const found = litBy(model, { kind: "node", key }, at);
          return found.length ? found : model.node(key, side ? base : stage).inputs;
        });
        fill(this.#captions[side], side ? "To " : "From ", h("b", {}, `${at} ${model.title(at)}`));
        return { scene, stage: at, lit: litBy(model, choice, at), marks, sights };
      });
      this.#panes[1].showPair(to, from);
    }
  }
}

/** @param {Scene} scene */
function bar({ model, stage, view }) {
  const findings = model.stages.reduce((sum, found) => sum + model.faults(found).length, 0);
  const tabs = viewsOf(model).map((name) =>
    h(
      "button",
      { click: () => go({ view: name }), "aria-current": name === view, "data-key": name },
      TITLES[name],
      name === "summary" && findings > 0 && h("span.pill", {}, count(findings, "finding")),
    ),
  );
  const shown = !(view in SHEETS) && model.stages[stage];
  const tree = model.tree(stage);
  const graph = shown ? tree.graphs.get(shown.path) : undefined;
  const size = graph?.parent ? graph.size - 1 : tree.nodes.size;
  const own = graph ? ownSize(graph) : size;
  const inner = size > own ? `, and ${count(size - own)} in subgraphs` : "";
  const remarks = shown && ` · ${count(own, "node")}${inner} · ${duration(shown.elapsed)}`;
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
