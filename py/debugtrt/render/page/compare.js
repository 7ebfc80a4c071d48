// The page of `debugtrt compare -o`. As in main.js, all of it is shown again from each new spot.

import { details } from "./details.js";
import { changedOps, Differences, spotAt } from "./differences.js";
import { apologise, byId, fill, h } from "./dom.js";
import { neighbour } from "./flow.js";
import { linkNotice } from "./notices.js";
import { Panels } from "./panels.js";
import { unpack } from "./payload.js";
import { Recording } from "./recording.js";
import { LETTERS, Sides } from "./sides.js";
import { isKnown, linkFields, onGo, readLink, setLink, unmet } from "./state.js";
import { installTheme } from "./theme.js";

class ComparisonPage {
  #panels = new Panels(true);
  #queue = Promise.resolve();
  /** @type {{spot: Spot, sides: Sides, scene: Scene} | undefined} */
  #now;
  #comparison;
  #recordings;
  #list;

  /** @param {Comparison} comparison */
  constructor(comparison) {
    this.#comparison = comparison;
    this.#recordings = comparison.sides.map((index, side) => new Recording(index, `side${side}`));
    this.#list = new Differences(comparison, (spot) => this.visit(spot));
    fill(byId("stages"), this.#list.element);
    byId("next").hidden = !comparison.pairs.some((pair) => changedOps(pair).length);
    byId("next").addEventListener("click", () => this.#step(1));
    window.addEventListener("hashchange", () => this.visit(null));
    document.addEventListener("keydown", (event) => this.#press(event));
    // A box or a link speaks of its own recording.
    byId("side").addEventListener("click", () => this.#touch(), { capture: true });
    onGo(({ stage, choice }) => {
      if (!this.#now) return;
      const { spot, sides } = this.#now;
      const stages = spot.stages.with(sides.touched, stage ?? spot.stages[sides.touched]);
      this.visit({
        ...spot,
        stages,
        side: sides.touched,
        choice: choice === undefined ? spot.choice : choice,
      });
    });
  }

  /** @param {Spot | null} spot null for what the address asks for */
  visit(spot) {
    this.#queue = this.#queue
      .then(() => this.#show(spot ?? this.#linked(), !spot))
      .catch(apologise);
    return this.#queue;
  }

  #touch() {
    if (this.#now) this.#now.sides.touched = this.#now.spot.side;
  }

  /** @returns {Spot} */
  #linked() {
    const { pairs } = this.#comparison;
    const number = linkFields();
    const asked = number("pair") ?? -1;
    const pair = pairs[asked]
      ? asked
      : Math.max(
          0,
          pairs.findIndex(({ differs }) => differs),
        );
    const { lowered = [], parting = null, stages = [] } = pairs[pair] ?? {};
    const start = stages.length ? lowered : (parting ?? lowered);
    const at = ["a", "b"].map((name, side) => number(name) ?? start[side]);
    return {
      pair,
      stages: at,
      side: number("side") === 1 ? 1 : 0,
      choice: readLink().choice ?? null,
    };
  }

  /** @param {Spot} wanted @param {boolean} byLink */
  async #show(wanted, byLink) {
    const pair = this.#comparison.pairs[wanted.pair];
    const numbers = pair?.compiles ?? [];
    const opened = numbers.map((n, side) =>
      n === null ? null : this.#recordings[side].compile(n),
    );
    // A compile that failed before it had a graph has nothing to draw.
    const models = (await Promise.all(opened)).map((x) => (x?.data.history.length ? x : null));
    const side = models[wanted.side] ? wanted.side : 1 - wanted.side;
    const model = models[side];
    this.#list.show(wanted);
    if (!model) {
      fill(byId("banner"));
      fill(byId("view"), h("p.empty", {}, "There is no graph to draw."));
      return;
    }
    const stages = models.map((one, place) => one && stageOf(one, pair, wanted.stages, place));
    const known = side === wanted.side && wanted.choice && isKnown(model, wanted.choice);
    const spot = { pair: wanted.pair, stages, side, choice: known ? wanted.choice : null };
    const fields = [`pair=${spot.pair}`, `side=${side}`];
    for (const [place, name] of ["a", "b"].entries()) {
      if (stages[place] !== null) fields.push(`${name}=${stages[place]}`);
    }
    if (spot.choice) fields.push(`${spot.choice.kind}=${spot.choice.key}`);

    const same = this.#now?.spot.pair === spot.pair;
    const sides =
      same && this.#now ? this.#now.sides : new Sides(this.#comparison.sides, pair, models);
    const endings = models.map((one, place) => {
      const headline = one?.data.ending?.headline;
      return headline && h("div.notice.failure", {}, h("b", {}, `${LETTERS[place]}: `), headline);
    });
    fill(byId("banner"), linkNotice({ unmet: byLink ? unmet(fields) : [] }), endings);
    this.#panels.show({ view: "diff", choice: spot.choice });
    const focused = document.activeElement;
    const scene = sides.show(spot, (to) => this.visit({ ...spot, stages: to }));
    fill(byId("details"), spot.choice && h("p.dim", {}, `In ${LETTERS[side]}`), details(scene));
    if (!byLink && (!focused?.isConnected || focused.matches(".face"))) sides.drawing(side).focus();
    this.#now = { spot, sides, scene };
    setLink(fields, byLink);
  }

  /** Go to the next or the previous changed op, in any graph. @param {1 | -1} step */
  #step(step) {
    const all = this.#comparison.pairs.flatMap((pair, place) =>
      changedOps(pair).map((nodes) => ({ nodes, spot: spotAt(place, pair.lowered, nodes) })),
    );
    const { pair, side = 0, choice } = this.#now?.spot ?? {};
    const now = all.findIndex(
      (x) => x.spot.pair === pair && choice && x.nodes[side] === choice.key,
    );
    const next = all.at(now < 0 && step < 0 ? -1 : (now + step) % all.length);
    if (next) this.visit(next.spot);
  }

  /** @param {KeyboardEvent} event */
  #press({ key, target, ctrlKey, metaKey, altKey }) {
    const typing = target instanceof Element && target.matches("select");
    if (!this.#now || typing || ctrlKey || metaKey || altKey) return;
    const { spot, sides, scene } = this.#now;
    if (key === "n" || key === "p") this.#step(key === "n" ? 1 : -1);
    else if (key === "Escape") this.visit({ ...spot, choice: null });
    else if (key === "f") sides.drawing(0).fit();
    else if (/^[-+=]$/.test(key)) sides.drawing(0).zoom(key === "-" ? 0.8 : 1.25);
    else if (key === "[" || key === "]") this.#panels.toggle(key === "[" ? "stages" : "side");
    else if (key.startsWith("Arrow") && target instanceof SVGElement) {
      const id = neighbour(scene, key);
      if (id !== undefined) this.visit({ ...spot, choice: { kind: "node", key: id } });
    }
  }
}

/**
 * For a stage that only the other side has, this one shows the graph that was compared.
 * @param {Model} model @param {GraphPair} pair @param {Both} wanted @param {number} side
 */
function stageOf(model, pair, wanted, side) {
  const asked = wanted[side];
  return asked !== null && model.stages[asked] ? asked : (pair.lowered[side] ?? model.last);
}

async function start() {
  installTheme();
  /** @type {Comparison} */
  const comparison = await unpack("index");
  const names = comparison.sides.map(({ name }, side) => `${LETTERS[side]}: ${name}`).join("  →  ");
  document.title = `${names} · debugtrt`;
  byId("names").textContent = names;
  byId("toggle-stages").textContent = "Changes";
  byId("stages").ariaLabel = "What changed";
  await new ComparisonPage(comparison).visit(null);
  document.body.dataset.ready = "true";
}

start().catch(apologise);
