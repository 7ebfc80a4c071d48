import { count, duration, facts, h, paged } from "./dom.js";
import { stageLink } from "./links.js";
import { failureNotice, findingNotice } from "./notices.js";

/** How the compile ended, all its findings, and what it ran with. @param {Scene} scene */
export function summarySheet(scene) {
  const { model, index, compile } = scene;
  const { status, started, rank } = index.compiles[compile];
  const { settings, environment } = model.data;
  const findings = model.stages.flatMap((stage) =>
    stage.findings.map((found) => ({ stage, found })),
  );
  const total = model.stages.reduce((sum, { elapsed }) => sum + elapsed, 0);
  const slowest = model.stages.toSorted((a, b) => b.elapsed - a.elapsed).slice(0, 3);
  /** @param {boolean} wanted */
  const table = (wanted) =>
    facts(settings.filter((row) => row[2] === wanted).map(([name, value]) => [name, value]));
  return h(
    "div.sheet",
    {},
    h("h2", {}, `Compile ${compile}: ${status}`),
    failureNotice(scene),
    facts([
      ["started", `${started.slice(0, 19).replace("T", " ")} UTC`],
      ["rank", rank],
      ["time", `${duration(total)} in ${count(model.stages.length, "stage")}`],
      [
        "slowest",
        slowest.map((s) => h("div", {}, stageLink(model, s.index), ` ${duration(s.elapsed)}`)),
      ],
      ...environment,
    ]),
    h("h3", {}, "Findings"),
    paged(findings, 100, ({ stage, found }) => findingNotice(scene, stage, found)),
    !findings.length &&
      h("p.dim", {}, "None recorded. To look for some, run with --verify or --check-converters."),
    h("h3", {}, "Settings that are not the default"),
    table(false),
    h("details", {}, h("summary", {}, "The other settings"), table(true)),
    h(
      "p.dim",
      {},
      `Written by debugtrt ${index.version}. `,
      index.hasSource ? "This file holds lines of source code." : "Source lines were left out.",
    ),
  );
}
