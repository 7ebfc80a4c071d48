import { stepChange } from "./diff.js";
import { byId, facts, fill, h } from "./dom.js";
import { go, VIEWS } from "./state.js";

/**
 * @typedef {object} Page
 * @property {Scene} scene
 * @property {import("./stages.js").StageList} stages
 * @property {import("./centre.js").Centre} centre
 */

/** @type {[string, string][]} */
const HELP = [
  ["/", "search"],
  ["j  k", "next and previous stage"],
  ["1 … 5", "graph, diff, text diff, partitions, summary"],
  ["↑  ↓", "an input, or a user, of the selected node"],
  ["←  →", "the node before or after it"],
  ["n  p", "next and previous change"],
  ["Tab  Enter", "move between boxes; select or open one"],
  ["+  -  f", "zoom in, zoom out, fit"],
  ["Esc", "clear the selection"],
  ["t", "light or dark"],
  ["mouse", "drag or scroll to pan; Ctrl+scroll or pinch to zoom"],
];

/** The node that an arrow key leads to. @param {Scene} scene @param {string} key */
function neighbour({ model, stage, lit: [id] }, key) {
  const order = [...model.tree(stage).nodes.keys()];
  /** Ops come before weights and inputs. @param {Id[]} ids */
  const best = (ids) => ids.find((one) => model.node(one, stage).inputs.length) ?? ids[0];
  if (id === undefined) return best(order);
  if (key === "ArrowUp") return best(model.node(id, stage).inputs);
  if (key === "ArrowDown") return model.users(id, stage)[0];
  return order[order.indexOf(id) + (key === "ArrowRight" ? 1 : -1)];
}

/** Act on a key, and say whether it was one of ours. @param {Page} page @param {string} key */
function press({ scene, stages, centre }, key) {
  const drawn = centre.drawings;
  if (key === "/") {
    byId("search").focus();
    /** @type {HTMLInputElement} */ (byId("search")).select();
  } else if (key === "?") byId("help").click();
  else if (key === "t") byId("theme").click();
  else if (key === "Escape") go({ choice: null });
  else if (key === "j" || key === "k") go({ stage: stages.neighbour(scene, key === "j" ? 1 : -1) });
  else if (key === "n" || key === "p") stepChange(scene, key === "n" ? 1 : -1);
  else if (/^[1-5]$/.test(key)) go({ view: VIEWS[Number(key) - 1] });
  else if (key === "f") for (const drawing of drawn) drawing.fit();
  else if (/^[-+=]$/.test(key)) for (const drawing of drawn) drawing.zoom(key === "-" ? 0.8 : 1.25);
  else if (key.startsWith("Arrow") && drawn.length) {
    const id = neighbour(scene, key);
    if (id !== undefined) go({ choice: { kind: "node", key: id } });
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
