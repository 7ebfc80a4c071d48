// Every action asks for a new state (`go`), and the whole page is shown again from it.

import { Centre } from "./centre.js";
import { litBy } from "./choice.js";
import { details } from "./details.js";
import { apologise, byId, fill, h } from "./dom.js";
import { installFinder } from "./finder.js";
import { installKeys } from "./keys.js";
import { Lists } from "./lists.js";
import { Panels } from "./panels.js";
import { unpack } from "./payload.js";
import { compileName, headingOf, Recording } from "./recording.js";
import { outcome } from "./run.js";
import { StageList } from "./stages.js";
import { carried, fieldsOf, go, onGo, readLink, setLink, settle, unmet } from "./state.js";
import { installTheme } from "./theme.js";

/** @type {import("./keys.js").Page & {lists: Lists}} */
let page;
const switcher = /** @type {HTMLSelectElement} */ (byId("compiles"));
const panels = new Panels();

/**
 * @param {Recording} recording
 * @param {Partial<State> | null} change null to show what the address asks for
 */
async function show(recording, change) {
  const { index } = recording;
  const asked = change ?? readLink();
  const current = change ? page.scene.compile : index.first;
  const model = await recording.compile(headingOf(index, asked.compile)?.number ?? current);
  const state = settle(index, model, change ? carried(page.scene, model, change) : asked);
  const lit = litBy(model, state.choice, state.stage);
  const scene = { ...state, index, model, lit, unmet: change ? [] : unmet(fieldsOf(state)) };
  const reselected = page?.scene.choice !== scene.choice;
  const focused = document.activeElement;
  page =
    page?.scene.model === model
      ? { ...page, scene }
      : { scene, panels, stages: new StageList(), centre: new Centre(), lists: new Lists(scene) };

  switcher.value = scene.view === "run" ? "run" : `${model.number}`;
  panels.show(scene);
  page.stages.show(scene);
  fill(byId("details"), details(scene));
  if (reselected) byId("details").scrollTop = 0;
  page.centre.show(scene);
  page.lists.show(scene);
  // The link or the box that had the focus may be gone, and the keyboard must go on from here.
  const lost = document.activeElement === document.body;
  if (change && (lost || (reselected && focused?.matches(".face")))) page.centre.focus();
  setLink(fieldsOf(state), !change);
}

/** @param {Index} index */
function installHeader(index) {
  const { name, compiles, newestRun } = index;
  document.title = `${name} · debugtrt`;
  byId("name").textContent = name;
  const { verdict, outcome: title } = index.run;
  Object.assign(byId("verdict"), { textContent: verdict, className: verdict, title });
  const options = compiles.map((compile) => {
    const { number } = compile;
    const why = compile.recompiledFor && `recompiled for ${compile.recompiledFor}`;
    const label = [compileName(index, number), outcome(compile), why].filter(Boolean).join(" · ");
    return h("option", { value: number }, label);
  });
  const newest = options.filter((_, place) => newestRun.includes(compiles[place].number));
  const older = options.filter((option) => !newest.includes(option));
  fill(
    switcher,
    h("option", { value: "run" }, `All ${compiles.length} compiles`),
    older.length
      ? [
          h("optgroup", { label: "Newest run" }, newest),
          h("optgroup", { label: "Older runs" }, older),
        ]
      : newest,
  );
  switcher.hidden = compiles.length < 2;
  switcher.addEventListener("change", () => {
    const { view } = page.scene;
    if (switcher.value === "run") go({ view: "run" });
    else go({ compile: Number(switcher.value), view: view === "run" ? "graph" : view });
  });
}

async function start() {
  installTheme();
  const recording = new Recording(await unpack("index"));
  installHeader(recording.index);
  await show(recording, null);

  // One at a time, since opening a compile takes a moment.
  let queue = Promise.resolve();
  /** @param {Partial<State> | null} change */
  function enqueue(change) {
    queue = queue.then(() => show(recording, change)).catch(apologise);
  }
  onGo(enqueue);
  window.addEventListener("hashchange", () => enqueue(null));
  installFinder(recording, () => page.scene);
  installKeys(() => page);
  document.body.dataset.ready = "true";
}

start().catch(apologise);
