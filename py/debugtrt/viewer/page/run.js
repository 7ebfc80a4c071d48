// The whole run on one sheet.

import { count, h } from "./dom.js";
import { compileName } from "./recording.js";
import { go } from "./state.js";

/** What is wrong with a compile, if anything. @param {Heading} compile */
export function outcome({ status, findings }) {
  const marks = [
    status !== "compiled" && `✕ ${status}`,
    findings && `! ${count(findings, "finding")}`,
  ];
  return marks.filter(Boolean).join(" · ");
}

/** @param {Scene} scene */
export function runSheet({ index }) {
  const rows = index.compiles.map((found) => {
    const compile = found.number;
    const click = () => go({ compile, view: "graph" });
    return h(
      "p",
      {},
      h("button.link", { click }, compileName(index, compile)),
      " ",
      outcome(found),
    );
  });
  return h("div.sheet", {}, rows);
}
