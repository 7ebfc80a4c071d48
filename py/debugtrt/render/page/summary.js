import { count, duration, facts, h, paged } from "./dom.js";
import { stageLink } from "./links.js";
import { failureNotice, findingNotice, told } from "./notices.js";
import { compileName, headingOf } from "./recording.js";
import { outcome } from "./run.js";
import { go } from "./state.js";

/** How the compile ended, all its findings, and what it ran with. @param {Scene} scene */
export function summarySheet(scene) {
  const { model, index, compile } = scene;
  const { status, started, rank, recompiledFor } = /** @type {Heading} */ (
    headingOf(index, compile)
  );
  const { settings, environment } = model.data;
  const findings = model.stages.flatMap((stage) => told(stage).map((found) => ({ stage, found })));
  findings.sort((a, b) => Number(a.found.level === "note") - Number(b.found.level === "note"));
  const stopped = model.stages.some((stage) => stage.findings.some(({ isEnding }) => isEnding));
  const elsewhere = index.compiles.flatMap((other) => {
    const { number } = other;
    const click = () => go({ compile: number });
    const wrong = number !== compile && index.newestRun.includes(number) && outcome(other);
    const link = h("button.link", { click }, compileName(index, number));
    return wrong ? [h("div", {}, link, ` ${wrong}`)] : [];
  });
  const total = model.stages.reduce((sum, { elapsed }) => sum + elapsed, 0);
  const slowest = model.stages.toSorted((a, b) => b.elapsed - a.elapsed).slice(0, 3);
  /** @param {boolean} wanted */
  const table = (wanted) =>
    facts(settings.filter((row) => row[2] === wanted).map(([name, value]) => [name, value]));
  return h(
    "div.sheet",
    {},
    h("h2", {}, `Compile ${compileName(index, compile)}: ${status}`),
    failureNotice(scene),
    facts([
      ["the run", index.newestRun.includes(compile) && index.run.outcome],
      ["recompiled for", recompiledFor],
      ["started", `${started.slice(0, 19).replace("T", " ")} UTC`],
      ["rank", rank],
      ["time", `${duration(total)} in ${count(model.stages.length, "stage")}`],
      [
        "slowest",
        slowest.map((s) => h("div", {}, stageLink(model, s.index), ` ${duration(s.elapsed)}`)),
      ],
      ...environment,
    ]),
    (findings.length > 0 || !stopped) && h("h3", {}, stopped ? "Other findings" : "Findings"),
    paged(findings, 100, ({ stage, found }) => findingNotice(scene, stage, found)),
    !findings.length &&
      !stopped &&
      h("p.dim", {}, "None in this compile. To look for some, run with --verify or --precision."),
    elsewhere.length > 0 && [h("h3", {}, "In the run's other compiles"), elsewhere],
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
