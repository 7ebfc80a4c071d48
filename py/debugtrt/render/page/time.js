// Kernels, and what a profile says they took.

import { count, h, paged, table } from "./dom.js";
import { choiceLink } from "./links.js";

/** @param {number} ms */
export const millis = (ms) => `${ms.toFixed(3)} ms`;

/** The kernels that hold a node of a module, or of one inside it. @param {Scene} scene @param {string} module @returns {Content} */
export function kernelsIn(scene, module) {
  const found = [...scene.model.data.kernels.entries()].filter(([, { modules }]) =>
    modules.some((path) => `${path}.`.startsWith(`${module}.`)),
  );
  return paged(found, 8, ([key, { number, label }]) =>
    h("div", {}, choiceLink(scene, { kind: "kernel", key }, `${number} ${label}`)),
  );
}

/** The kernels that hold a node, or what it became. @param {Scene} scene @param {Id} id @returns {Content} */
export function kernelsOf(scene, id) {
  const { kernels, withoutKernels, layers, stages } = scene.model.data;
  const made = scene.model.lineage(id).layers.map((key) => layers[key]);
  const owners = new Set([id, ...made.map(([node]) => node)]);
  const own = [...kernels.entries()].filter(([, { nodes }]) => nodes.some((n) => owners.has(n)));
  if (own.length) {
    return paged(own, 4, ([key, kernel]) => {
      const others = kernel.nodes.filter((node) => !owners.has(node)).length;
      const notes = [
        kernel.ms !== null && millis(kernel.ms),
        others > 0 && `shared with ${count(others, "node")}`,
      ];
      const link = choiceLink(scene, { kind: "kernel", key }, kernel.label);
      return h("div", {}, link, h("div.dim", {}, notes.filter(Boolean).join(", ")));
    });
  }
  if (!made.length) return null;
  const { path } = stages[made[0][1]];
  const reason = withoutKernels.find(([engine]) => engine === path)?.[1];
  if (reason) return `not available: ${reason}`;
  const listed = kernels.some(({ engine }) => engine === path);
  return listed ? "optimized away, or in a kernel that does not name it" : "not recorded";
}

/** @param {Scene} scene */
export function timeSheet(scene) {
  const { model, index } = scene;
  const { kernels, sources, strings } = model.data;
  const profile = /** @type {Profile} */ (model.data.profile);
  const last = { ...scene, stage: model.last };

  /** @param {number | null} ms */
  function share(ms) {
    if (!ms) return h("span.cost.dim", {}, "–");
    const part = ms / profile.total_ms;
    const cell = h("span.cost", {}, ms.toFixed(3), h("span.dim", {}, `${Math.round(100 * part)}%`));
    cell.style.setProperty("--part", `${100 * part}%`);
    return cell;
  }
  /** A place that only another compile has is plain text. @param {Choice["kind"]} kind @param {number} key @param {string} label */
  const place = (kind, key, label) =>
    key < 0 ? h("span.code", {}, label) : choiceLink(last, { kind, key }, label);
  /** @param {Cost & {line: string, code: string | null}} row */
  function line({ line, code }) {
    const same = [...sources.keys()].filter((key) => model.place(key) === line);
    const key = same.find((one) => sources[one][2] === code) ?? same[0] ?? -1;
    return [place("line", key, line), h("span.code.dim", {}, ` ${code ?? ""}`)];
  }
  const timed = [...kernels.entries()].filter(([, { ms }]) => ms !== null);
  timed.sort(([, a], [, b]) => Number(b.ms) - Number(a.ms));
  const several = index.newestRun.length > 1;
  return h(
    "div.sheet.costs",
    {},
    h("h2", {}, profile.headline),
    h("p.dim", {}, profile.note),
    table(["own ms", "shared ms", "module"], profile.modules, 10, (row) => [
      share(row.own_ms),
      share(row.shared_ms),
      place("module", strings.indexOf(row.module), row.module),
    ]),
    table(["own ms", "shared ms", "line"], profile.lines, 10, (row) => [
      share(row.own_ms),
      share(row.shared_ms),
      line(row),
    ]),
    table(["ms", several ? "kernel of this compile" : "kernel"], timed, 10, ([key, kernel]) => [
      share(kernel.ms),
      [
        place("kernel", kernel.nodes.length ? key : -1, kernel.label),
        h("span.dim", {}, ` ${kernel.modules.filter(Boolean).slice(0, 4).join(", ")}`),
      ],
    ]),
    table(["ms", "engine"], profile.parts, 10, ([ms, name]) => [share(ms), name]),
  );
}
