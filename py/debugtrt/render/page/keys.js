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
  ["d", "go to the selection panel"],
  ["↑  ↓", "in a list, the row above or below"],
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
  else if (key === "d") {
    if (byId("toggle-side").getAttribute("aria-expanded") !== "true") panels.toggle("side");
    byId("details").focus();
  } else if (key === "f") drawing?.fit();
  else if (/^[-+=]$/.test(key)) drawing?.zoom(key === "-" ? 0.8 : 1.25);
  else if (key.startsWith("Arrow") && drawing) {
    const id = neighbour(scene, key);
    if (id === undefined) return true;
    drawing.focus(); // which then moves along with the selection
    go({ choice: { kind: "node", key: id } });
  } else return false;
  return true;
}

/** Make a list one stop for Tab, however many rows it has. The arrows move within it. @param {HTMLElement} list */
function asOneStop(list) {
  const rows = () => [...list.querySelectorAll("button")];
  function mark() {
    const all = rows();
    const current = all.find((row) => row.matches('.lit, [aria-current="true"]'));
    const stop = all.find((row) => row === document.activeElement) ?? current ?? all[0];
    for (const row of all) row.tabIndex = row === stop ? 0 : -1;
  }
  mark();
  new MutationObserver(mark).observe(list, { childList: true, subtree: true });
  list.addEventListener("focusin", mark);
  list.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    // After a click, the arrows go on following the selected node.
    if (!step || !list.querySelector(":focus-visible")) return;
    event.preventDefault();
    event.stopPropagation();
    const all = rows();
    all[all.indexOf(/** @type {HTMLButtonElement} */ (event.target)) + step]?.focus();
  });
}

/** @param {() => Page} current */
export function installKeys(current) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("keys"));
  const close = h("button", { click: () => dialog.close() }, "Close");
  fill(dialog, h("div.title", {}, h("h2", {}, "Keys"), close), facts(HELP));
  byId("help").addEventListener("click", () => dialog.showModal());
  for (const id of ["stages", "list"]) asOneStop(byId(id));
  document.addEventListener("keydown", (event) => {
    const typing = event.target instanceof Element && event.target.matches("input, select");
    if (typing || dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
    if (press(current(), event.key)) event.preventDefault();
  });
}
