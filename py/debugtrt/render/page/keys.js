import { stepChange } from "./diff.js";
import { byId, facts, fill, h } from "./dom.js";
import { neighbour } from "./flow.js";
import { go, VIEWS, viewsOf } from "./state.js";

/**
 * @typedef {object} Page
 * @property {Scene} scene
 * @property {import("./panels.js").Panels} panels
 * @property {import("./stages.js").StageList} stages
 * @property {import("./centre.js").Centre} centre
 */

/** @type {[string, string][]} */
const HELP = [
  ["/", "search"],
  ["j  k", "next and previous stage"],
  ["1 … 6", "graph, diff, text diff, partitions, summary, time"],
  ["0", "the whole run"],
  ["[  ]", "fold the stage list, or the selection panel"],
  ["↑  ↓", "an input, or a user, of the selected node, also in another engine"],
  ["←  →", "the node before or after it"],
  ["n  p", "next and previous change"],
  ["Tab  Enter", "move between boxes; select or open one"],
  ["+  -  f", "zoom in, zoom out, fit"],
  ["Esc", "clear the selection"],
  ["t", "light or dark"],
  ["mouse", "drag or scroll to pan; Ctrl+scroll or pinch to zoom"],
];

/** Act on a key, and say whether it was one of ours. @param {Page} page @param {string} key */
function press({ scene, stages, centre, panels }, key) {
  const { drawing } = centre;
  const view = /^\d$/.test(key) && VIEWS[Number(key)];
  if (key === "/") {
    byId("search").focus();
    /** @type {HTMLInputElement} */ (byId("search")).select();
  } else if (key === "?") byId("help").click();
  else if (key === "t") byId("theme").click();
  else if (key === "Escape") go({ choice: null });
  else if (key === "j" || key === "k") go({ stage: stages.neighbour(scene, key === "j" ? 1 : -1) });
  else if (key === "n" || key === "p") stepChange(scene, key === "n" ? 1 : -1);
  else if (view && viewsOf(scene.model).includes(view)) go({ view });
  else if (key === "[" || key === "]") panels.toggle(key === "[" ? "stages" : "side");
  else if (key === "f") drawing?.fit();
  else if (/^[-+=]$/.test(key)) drawing?.zoom(key === "-" ? 0.8 : 1.25);
  else if (key.startsWith("Arrow") && drawing) {
    const id = neighbour(scene, key);
    if (id === undefined) return true;
    drawing.focus(); // which then moves along with the selection
    go({ choice: { kind: "node", key: id } });
  } else return false;
  return true;
}

/** @param {() => Page} current */
export function installKeys(current) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("keys"));
  const close = h("button", { click: () => dialog.close() }, "Close");
  fill(dialog, h("div.title", {}, h("h2", {}, "Keys"), close), facts(HELP));
  byId("help").addEventListener("click", () => dialog.showModal());
  document.addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.matches("input, select");
    if (typing || dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
    if (press(current(), event.key)) event.preventDefault();
  });
}
