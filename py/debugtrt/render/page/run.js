// The whole run on one sheet.

import { count, facts, h, paged } from "./dom.js";
import { compileName, headingOf } from "./recording.js";
import { go } from "./state.js";

/** What is wrong with a compile, if anything. @param {Heading} compile */
export function outcome({ status, findings }) {
  const marks = [
    status !== "compiled" && `✕ ${status}`,
    findings && `! ${count(findings, "finding")}`,
  ];
  return marks.filter(Boolean).join(" · ");
}

/** @param {number} compile @param {Content} label @param {Partial<State>} place */
function compileLink(compile, label, place = { stage: undefined, choice: undefined }) {
  return h("button.link", { click: () => go({ compile, view: "graph", ...place }) }, label);
}

/** @param {Index} index @param {RunSheet["troubles"][number]} trouble */
function troubleNotice(index, { compile, stage, node, headline, rows }) {
  const choice = node === null ? null : { kind: /** @type {const} */ ("node"), key: node };
  const link = compileLink(
    compile,
    `Open ${compileName(index, compile)}`,
    stage === null ? undefined : { stage, choice },
  );
  return h(
    stage === null ? "div.notice.failure" : "div.notice.finding",
    {},
    h("strong", {}, headline),
    facts(rows),
    link,
  );
}

/** @param {Index} index @param {GraphsRow} row */
function graphRow(index, { compiles, resumed, source, ops, engines, share, remark, ...row }) {
  const findings = compiles.reduce((sum, n) => sum + (headingOf(index, n)?.findings ?? 0), 0);
  const name = `${row.function ?? "unknown"}${resumed ? ", resumed" : ""}`;
  const cells = [
    h(
      "span.links",
      {},
      paged(compiles, 4, (number) => compileLink(number, `#${number}`)),
    ),
    [
      compileLink(compiles[0], h("b", {}, name)),
      h("span.code.dim", {}, ` ${source ?? "line unknown"} `),
      remark && h("b.erased", {}, `✕ ${remark} `),
      findings > 0 && h("b.edited", {}, `! ${count(findings, "finding")}`),
    ],
    count(ops),
    count(engines),
    ops ? `${Number(share.toPrecision(4))}%` : "–",
  ];
  return h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );
}

/** A break, a recompile, or a function that ran eagerly. @param {EventRow} event */
function eventRow({ kind, label, line, reason, explanation, hint, code, subject }) {
  const title = h(
    "summary",
    {},
    h(kind === "raised" ? "b.erased" : "b.edited", {}, label),
    h("span.code", {}, ` ${line} `),
    subject,
    h("span.dim", {}, [reason, explanation].filter(Boolean).join(": ")),
  );
  const more = facts([
    ["code", code && h("pre", {}, code)],
    ["hint", hint],
  ]);
  return h("tr.event", {}, h("td"), h("td", { colspan: 4 }, h("details", {}, title, more)));
}

/** What `debugtrt summary` says, under what `debugtrt why` says. @param {Scene} scene */
export function runSheet({ index }) {
  const { headline, notes, rows, troubles, change_first: changes } = index.run;
  const listed = new Set(rows.flatMap((row) => (row.kind === "graph" ? row.compiles : [])));
  const older = index.compiles.filter(({ number }) => !listed.has(number));
  const columns = ["compile", "function", "ops", "engines", "TensorRT"];
  return h(
    "div.sheet.run",
    {},
    h("h2", {}, headline),
    h("p.outcome", {}, index.run.outcome),
    paged(troubles, 4, (trouble) => troubleNotice(index, trouble)),
    changes.length > 0 && [
      h("h3", {}, troubles.length ? "Then change" : "Change first"),
      h(
        "ol",
        {},
        changes.map((one) => h("li", {}, one.what, h("div.dim.message", {}, one.do))),
      ),
    ],
    h("h3", {}, "In the order of the run"),
    h(
      "table",
      {},
      h(
        "tr",
        {},
        columns.map((text) => h("th", {}, text)),
      ),
      paged(rows, 200, (row) => (row.kind === "graph" ? graphRow(index, row) : eventRow(row))),
    ),
    notes.map((note) => h("p.dim", {}, note)),
    older.length > 0 && h("h3", {}, "Older runs"),
    paged(older, 20, (one) =>
      h("div", {}, compileLink(one.number, compileName(index, one.number)), ` ${outcome(one)}`),
    ),
  );
}
