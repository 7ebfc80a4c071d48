// The partition report. See render/partitions.py.

import { count, facts, h, paged, table } from "./dom.js";
import { phrase } from "./phrases.js";
import { go } from "./state.js";

/** @param {Segment} segment */
const toneOf = ({ runs_in }) => (runs_in === "tensorrt" ? "tensorrt" : "pytorch");

/** @param {Scene} scene @param {Segment} segment */
function segmentCard(scene, segment) {
  const { name, runs_in, stage, remark, inputs, outputs, fallbacks } = segment;
  const click = () => go({ stage: stage ?? undefined, view: "graph", choice: null });
  return h(
    `li.segment.${toneOf(segment)}`,
    {},
    h(
      "div.links",
      {},
      h("strong", {}, runs_in === "tensorrt" ? "TensorRT" : "PyTorch"),
      stage === null ? h("span.code", {}, name) : h("button.link.code", { click }, name),
      h("span.dim", {}, remark),
      scene.model.stages[stage ?? -1]?.failed && h("strong.erased", {}, "failed"),
    ),
    facts([
      ["in", paged(inputs, 4, (text) => h("span.value.code", {}, text))],
      ["out", paged(outputs, 4, (text) => h("span.value.code", {}, text))],
      ["why", paged(fallbacks, 5, (why) => h("div", {}, phrase(scene, why)))],
    ]),
  );
}

/** The segments to scale. @param {Segment[]} segments */
function strip(segments) {
  const parts = segments.map((segment) => {
    const part = h(`span.${toneOf(segment)}`, { title: `${segment.name}: ${segment.remark}` });
    part.style.flexGrow = `${segment.ops}`;
    return part;
  });
  return h("div.strip", {}, parts);
}

/** @param {Scene} scene */
export function partitionSheet(scene) {
  const { report } = scene.model.data;
  if (!report) return h("p.empty", {}, "This compile ended before it had a partition report.");
  const { headline, coverage, segments, causes, advice, notes } = report;
  const last = { ...scene, stage: scene.model.last };
  /** @param {Cause} cause */
  function causeCells([op, reason, splits, nodes, members]) {
    const links = paged(members, 4, (node) => phrase(last, node));
    return [
      h("span.code", {}, op),
      reason,
      count(splits),
      count(nodes),
      h("span.links", {}, links),
    ];
  }
  const cards = paged(segments, 100, (one) => segmentCard(last, one));
  return h(
    "div.sheet",
    {},
    h("h2", {}, headline),
    strip(segments),
    h("p.dim", {}, coverage),
    notes.map((note) => h("div.notice.finding", {}, note)),
    causes.length > 0 && h("h3", {}, "Left to PyTorch"),
    table(["op", "reason", "in splits", "nodes", ""], causes, 30, causeCells),
    advice.length > 0 && h("h3", {}, "Advice"),
    advice.map((line) => h("p", {}, line)),
    h("h3", {}, "Segments in execution order"),
    h("ol.segments", {}, cards),
  );
}
