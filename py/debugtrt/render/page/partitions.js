import { bytes, count, facts, h, paged, table } from "./dom.js";
import { choiceLink } from "./links.js";
import { go } from "./state.js";

/** @param {string} op */
const short = (op) => op.replace(/^torch\.ops\./, "");

/** @param {Scene} scene @param {Fallback} fallback */
function fallbackLink(scene, { id, node }) {
  const last = { ...scene, stage: scene.model.last };
  return id === null ? h("span.code", {}, node) : choiceLink(last, { kind: "node", key: id }, node);
}

/** @param {Scene} scene @param {Segment} segment @param {Fallback[]} fallbacks */
function segmentCard(
  scene,
  { name, runs_in, ops, inputs, outputs, bytes_in, bytes_vary },
  fallbacks,
) {
  const stage = scene.model.stages.findLast(({ path }) => path === name);
  const click = () => go({ stage: stage?.index, view: "graph", choice: null });
  const engine = runs_in === "tensorrt";
  const remarks = [
    count(ops, "op"),
    stage?.layers && count(stage.layers, "layer"),
    stage?.cached && "cached",
    bytes_in && `takes ${bytes_vary ? "up to " : ""}${bytes(bytes_in)} from earlier segments`,
  ];
  const why = paged(fallbacks, 5, (fallback) => {
    const { op, source, module } = fallback;
    const origin = [source ?? "source unknown", module && `in module ${module}`].filter(Boolean);
    const rest = ` ${short(op)}: ${fallback.why} `;
    return h("div", {}, fallbackLink(scene, fallback), rest, h("span.dim", {}, origin.join(" ")));
  });
  return h(
    `li.segment.${engine ? "tensorrt" : "pytorch"}`,
    {},
    h(
      "div.links",
      {},
      h("strong", {}, engine ? "TensorRT" : "PyTorch"),
      stage ? h("button.link.code", { click }, name) : h("span.code", {}, name),
      h("span.dim", {}, remarks.filter(Boolean).join(", ")),
      stage?.failed && h("strong.erased", {}, "failed"),
    ),
    facts([
      ["in", paged(inputs, 4, (text) => h("span.value.code", {}, text))],
      ["out", paged(outputs, 4, (text) => h("span.value.code", {}, text))],
      ["why", why],
    ]),
  );
}

/** The segments to scale. @param {Segment[]} segments */
function strip(segments) {
  const parts = segments.map(({ name, runs_in, ops }) => {
    const kind = runs_in === "tensorrt" ? "tensorrt" : "pytorch";
    const part = h(`span.${kind}`, { title: `${name}: ${count(ops, "op")}` });
    part.style.flexGrow = `${ops}`;
    return part;
  });
  return h("div.strip", {}, parts);
}

/** @param {Scene} scene */
export function partitionSheet(scene) {
  const { report } = scene.model.data;
  if (!report) return h("p.empty", {}, "This compile ended before it had a partition report.");
  const { segments, fallbacks, causes, advice, notes, shares } = report;
  const causeRows = causes.map(({ op, reason, nodes, splits }) => {
    const found = fallbacks.filter((one) => one.op === op && one.reason === reason && !one.unpacks);
    const links = h(
      "span.links",
      {},
      paged(found, 4, (one) => fallbackLink(scene, one)),
    );
    const cells = [h("span.code", {}, short(op)), reason, count(splits), count(nodes), links];
    return cells;
  });
  return h(
    "div.sheet",
    {},
    h("h2", {}, shares[0]),
    strip(segments),
    h("p.dim", {}, shares[1]),
    notes.map((note) => h("div.notice.finding", {}, note)),
    causes.length > 0 && [
      h("h3", {}, "Left to PyTorch"),
      table(["op", "reason", "splits", "nodes", ""], causeRows, 30, (cells) => cells),
    ],
    advice.length > 0 && h("h3", {}, "Advice"),
    advice.map((line) => h("p", {}, line)),
    h("h3", {}, "Segments in execution order"),
    h(
      "ol.segments",
      {},
      paged(segments, 100, (one) =>
        segmentCard(
          scene,
          one,
          fallbacks.filter((f) => f.segment === one.name),
        ),
      ),
    ),
  );
}
