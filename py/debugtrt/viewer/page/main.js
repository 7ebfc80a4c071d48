// Every action asks for a new state (`go`), and the whole page is shown again from it.

import { Centre } from "./centre.js";
import { litBy } from "./choice.js";
import { Compile } from "./compile.js";
import { details } from "./details.js";
import { byId, fill, h } from "./dom.js";
import { installFinder } from "./finder.js";
import { installKeys } from "./keys.js";
import { Lists } from "./lists.js";
import { unpack } from "./payload.js";
import { StageList } from "./stages.js";
import { go, onGo, readLink, settle, writeLink } from "./state.js";
import { installTheme } from "./theme.js";

/** @type {import("./keys.js").Page & {lists: Lists}} */
let page;
const switcher = /** @type {HTMLSelectElement} */ (byId("compiles"));

/** @param {Index} index @param {Partial<State>} wanted @param {boolean} byLink */
async function show(index, wanted, byLink) {
  const compile = index.compiles[wanted.compile ?? -1] ? Number(wanted.compile) : index.first;
  const same = page?.scene.compile === compile;
  const model = same ? page.scene.model : new Compile(await unpack(`compile-${compile}`));
  const state = settle(model, { ...wanted, compile });
  const scene = { ...state, index, model, lit: litBy(model, state.choice, state.stage) };
  const reselected = page?.scene.choice !== scene.choice;
  page = same
    ? { ...page, scene }
    : { scene, stages: new StageList(), centre: new Centre(), lists: new Lists(scene) };

  switcher.value = `${compile}`;
  page.stages.show(scene);
  page.centre.show(scene);
  fill(byId("details"), details(scene));
  if (reselected) byId("details").scrollTop = 0;
  page.lists.show(scene);
  writeLink(state, byLink);
}

/** @param {Index} index */
function installHeader({ name, compiles, newestRun }) {
  document.title = `${name} · debugtrt`;
  byId("name").textContent = name;
  const options = compiles.map(({ status, title, rank, started }, number) => {
    const label = [
      `Compile ${number}`,
      title,
      rank !== null && `rank ${rank}`,
      status,
      started.slice(11, 19),
      newestRun.length < compiles.length &&
        (newestRun.includes(number) ? "newest run" : "older run"),
    ];
    return h("option", { value: number }, label.filter(Boolean).join(" · "));
  });
  fill(switcher, options);
  switcher.hidden = compiles.length < 2;
  switcher.addEventListener("change", () => go({ compile: Number(switcher.value) }));
}

/** @param {unknown} error */
function apologise(error) {
  const advice = "Open it in a current browser, or write it again with `debugtrt report`.";
  fill(byId("view"), h("p.empty", {}, `This report can't be shown (${error}). ${advice}`));
  reportError(error);
}

async function start() {
  installTheme();
  /** @type {Index} */
  const index = await unpack("index");
  installHeader(index);
  await show(index, readLink(), true);

  // One at a time, since opening a compile takes a moment.
  let queue = Promise.resolve();
  /** @param {() => Partial<State>} wanted @param {boolean} byLink */
  function enqueue(wanted, byLink) {
    queue = queue.then(() => show(index, wanted(), byLink)).catch(apologise);
  }
  onGo((change) => {
    const stays = () => (change.compile ?? page.scene.compile) === page.scene.compile;
    enqueue(() => (stays() ? { ...page.scene, ...change } : change), false);
  });
  window.addEventListener("hashchange", () => enqueue(readLink, true));
  installFinder(() => page.scene);
  installKeys(() => page);
  document.body.dataset.ready = "true";
}

start().catch(apologise);
