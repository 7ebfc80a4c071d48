// The failure, findings and log messages.

import { count, facts, h, paged } from "./dom.js";
import { choiceLink, stageLink } from "./links.js";
import { go } from "./state.js";

/** Whether the user has folded the failure to its headline, to make room for the drawing. */
let isFolded = false;

/** The explanation that `debugtrt why` gives. @param {Scene} scene */
export function failureNotice({ model, index }) {
  const { ending } = model.data;
  if (!ending) return null;
  const title = index.hasSource ? "The full error" : "The error's first line";
  const toggle = () => {
    isFolded = !notice.hasAttribute("open");
  };
  const notice = h(
    "details",
    { open: isFolded ? null : "", toggle },
    h("summary", {}, h("strong", {}, ending.headline)),
    facts(ending.rows),
    ending.message && h("details", {}, h("summary", {}, title), h("pre", {}, ending.message)),
  );
  return h("div.notice.failure", { role: "alert" }, notice);
}

/** @param {Scene} scene @param {Stage} stage @param {Finding} finding */
export function findingNotice(scene, stage, finding) {
  const { kind, message, node, id, source, module } = finding;
  const at = { ...scene, stage: stage.index };
  const placed = finding.facts[0]?.[0] === "your code";
  const where = [
    stageLink(scene.model, stage.index),
    id === null ? node && h("span", {}, node) : choiceLink(at, { kind: "node", key: id }, node),
    !placed && source && h("span", {}, source),
    !placed && module && h("span", {}, `in module ${module}`),
  ];
  const label = h("strong", {}, `${kind?.replaceAll("_", " ") ?? "finding"}: `);
  return h(
    finding.level === "note" ? "div.notice" : "div.notice.finding",
    {},
    label,
    h("span.message", {}, message),
    finding.facts.length > 0 && facts(finding.facts),
    h("div.links.dim", {}, where),
  );
}

/** The findings that are not told as the failure, the gravest first. @param {Stage} stage */
export function told({ findings }) {
  const rest = findings.filter(({ isEnding, kind }) => !isEnding && kind !== "ranges");
  return ["fault", "unchecked", "warning", "note"].flatMap((level) =>
    rest.filter((f) => f.level === level),
  );
}

/** @param {Pick<Scene, "unmet">} scene */
export function linkNotice({ unmet }) {
  const advice = "It may be a link into another report.";
  const text = `This report has no ${unmet.join(", ")}, which the link asks for. ${advice}`;
  return unmet.length > 0 && h("div.notice.finding", { role: "status" }, text);
}

/** A model that is not one engine says so where it opens. @param {Model} model */
function splitNotice({ data: { report } }) {
  if (!report?.isSplit) return null;
  const link = h("button.link", { click: () => go({ view: "partitions" }) }, "See why.");
  return h("div.notice.brief", {}, `${report.headline} `, link);
}

/** What goes above the drawing of a stage. @param {Scene} scene @returns {Content} */
export function banner(scene) {
  const { model, view } = scene;
  if (view === "summary" || view === "run") return null;
  const stage = model.stages[scene.stage];
  const { ending } = model.data;

  const choice =
    typeof ending?.node === "number"
      ? { kind: /** @type {const} */ ("node"), key: ending.node }
      : null;
  const click = () => go({ stage: model.last, view: "graph", choice });
  const reminder = h("div.notice.failure.brief", {}, h("button.link", { click }, ending?.headline));
  if (["partitions", "time", "precision"].includes(view)) return ending && reminder;
  const log = stage.messages.map(([level, text]) => `${level}: ${text}`).join("\n");
  const title = h("summary", {}, `This stage logged ${count(stage.messages.length, "message")}`);
  return [
    ending && (stage.index === model.last ? failureNotice(scene) : reminder),
    stage.index === 0 && view === "graph" && !ending && splitNotice(model),
    paged(told(stage), 3, (finding) => findingNotice(scene, stage, finding)),
    log && h("details.notice", {}, title, h("pre", {}, log)),
  ];
}

/** The nodes that the failure or a finding names. @param {Model} model */
export function troubles(model) {
  const found = model.stages.flatMap(({ findings }) => findings.map(({ id }) => id));
  const ids = [model.data.ending?.node, ...found].filter((id) => typeof id === "number");
  return new Map(ids.map((id) => [id, /** @type {Mark} */ ("trouble")]));
}
