import { COLUMNS, chosenNode } from "./choice.js";
import { byId, count, fill, h, paged } from "./dom.js";
import { showing } from "./links.js";
import { go } from "./state.js";

/** The source lines and the layers of one compile. Each lights up with its nodes. */
export class Lists {
  /** @type {"line" | "layer"} */
  #kind = "line";
  /** @type {Partial<Record<"line" | "layer", HTMLElement>>} */
  #built = {};
  #scene;

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
  }

  /** @param {Scene} scene */
  show(scene) {
    const { model, choice, lit, stage } = scene;
    const newly = choice !== this.#scene.choice || !Object.keys(this.#built).length;
    if (newly && (choice?.kind === "line" || choice?.kind === "layer")) this.#kind = choice.kind;
    this.#scene = scene;
    const kind = this.#kind;
    const { sources, layers } = model.data;
    fill(
      byId("list-tabs"),
      this.#tab("line", "Source", sources.length),
      this.#tab("layer", "Layers", layers.length),
    );

    const id = chosenNode(model, choice);
    const keys = (id === null ? lit : [id]).flatMap((node) =>
      kind === "line" ? model.row(node, stage)[COLUMNS.line] : model.lineage(node).layers,
    );
    const wanted = new Set(choice?.kind === kind ? [choice.key] : keys);
    const [first] = [...wanted].filter((key) => key >= 0);
    if (first !== undefined && !this.#built[kind]?.querySelector(`[data-key="${first}"]`)) {
      this.#built[kind] = undefined; // the row is on another page
    }
    this.#built[kind] ??= h("div", {}, kind === "line" ? this.#lines(first) : this.#layers(first));
    fill(byId("list"), this.#built[kind]);
    for (const row of byId("list").querySelectorAll("[data-key]")) {
      row.classList.toggle("lit", wanted.has(Number(row.getAttribute("data-key"))));
    }
    byId("list").querySelector(".lit")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {"line" | "layer"} kind @param {string} title @param {number} size */
  #tab(kind, title, size) {
    const click = () => {
      this.#kind = kind;
      this.show(this.#scene);
    };
    const attributes = { click, "aria-current": kind === this.#kind, "data-key": kind };
    return h("button", attributes, title, h("span.dim", {}, ` ${count(size)}`));
  }

  /** @param {Choice} choice @param {Content[]} content */
  #row(choice, ...content) {
    const click = () => go(showing(this.#scene, choice));
    return h(`button.${choice.kind}.code`, { click, "data-key": choice.key }, content);
  }

  /** @param {number} [wanted] */
  #lines(wanted) {
    const { model, index } = this.#scene;
    const lines = model.data.sources.map(([file, line, text, library], key) => ({
      file,
      line,
      text,
      key,
      own: !library,
    }));
    // The user's own files go before those of libraries.
    lines.sort(
      (a, b) =>
        Number(b.own) - Number(a.own) ||
        (a.file === b.file ? a.line - b.line : a.file < b.file ? -1 : 1),
    );
    const rows = paged(
      [...lines.entries()],
      2000,
      ([place, { file, line, text, key }]) => [
        file !== lines[place - 1]?.file && h("h3", { title: file }, file.split(/[\\/]/).at(-1)),
        this.#row(
          { kind: "line", key },
          h("span.number", {}, `${line}`),
          h("span", { title: text }, text || model.place(key)),
        ),
      ],
      lines.findIndex(({ key }) => key === wanted),
    );
    return [
      !index.hasSource && h("p.dim", {}, "Written with --no-source: the code is left out."),
      lines.length ? rows : h("p.empty", {}, "No node has a known source line."),
    ];
  }

  /** @param {number} [wanted] */
  #layers(wanted) {
    const { model } = this.#scene;
    const { layers } = model.data;
    if (!layers.length) return h("p.empty", {}, "No layer was recorded: no engine was converted.");
    return paged(
      [...layers.entries()],
      500,
      ([key, [, stage, name]]) => [
        stage !== layers[key - 1]?.[1] && h("h3", {}, model.title(stage)),
        this.#row({ kind: "layer", key }, name),
      ],
      wanted,
    );
  }
}
