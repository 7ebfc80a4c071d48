// What `debugtrt compare` says, as a list in which each graph, stage, op and engine leads to a drawing.

import { count, h, paged } from "./dom.js";

/** @type {Record<string, string>} */
const TONES = { green: "created", red: "erased", yellow: "edited", dim: "dim" };
const OPEN_UP_TO = 8; // lines in a section

/** Each op of a pair that came, went or was edited, as its node on either side. @param {GraphPair} pair */
export function editedOps({ stages }) {
  return stages.flatMap(({ changes }) => changes.flatMap(({ nodes }) => nodes));
}

/** Those, and then the ops that only moved. @param {GraphPair} pair */
export function changedOps(pair) {
  const all = [...editedOps(pair), ...pair.moved];
  return [...new Map(all.map((nodes) => [`${nodes}`, nodes])).values()];
}

/** @param {number} pair @param {Both} stages @param {Both} [nodes] @returns {Spot} */
export function spotAt(pair, stages, nodes = [null, null]) {
  const side = nodes[1] === null ? 0 : 1;
  const key = nodes[side];
  return { pair, stages, side, choice: key === null ? null : { kind: "node", key } };
}

export class Differences {
  /** @type {{row: HTMLElement, isAt: (spot: Spot) => boolean}[]} */
  #rows = [];
  #visit;

  /** @param {Comparison} comparison @param {(spot: Spot) => void} visit */
  constructor({ headline, notes, sections, pairs }, visit) {
    this.#visit = visit;
    const entries = [...pairs.entries()];
    const [differing, same] = [true, false].map((x) => entries.filter(([, p]) => p.differs === x));
    /** @param {[number, GraphPair][]} found */
    const graphs = (found) => paged(found, 30, ([place, pair]) => this.#graph(place, pair));
    const ofGraphs = sections.findIndex(([title]) => title === "Graphs");
    this.element = h(
      "div.differences",
      {},
      h("strong", {}, headline),
      notes.map((note) => h("p.dim", {}, note)),
      sections.slice(0, ofGraphs).map((one) => this.#section(one)),
      differing.length > 0 && [h("h3", {}, "Graphs"), graphs(differing)],
      sections.slice(ofGraphs + 1).map((one) => this.#section(one)),
      same.length > 0 &&
        h("details", {}, h("summary", {}, count(same.length, "equal graph")), graphs(same)),
    );
  }

  /** @param {Spot} spot */
  show(spot) {
    const here = this.#rows.filter(({ isAt }) => isAt(spot)).map(({ row }) => row);
    const current = here.find((row) => row === document.activeElement) ?? here.at(-1);
    for (const { row } of this.#rows) row.setAttribute("aria-current", `${row === current}`);
    if (spot.choice) current?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Line} line @param {Spot} spot @param {(spot: Spot) => boolean} isAt */
  #row([text, style], spot, isAt) {
    const kind = style === "bold" ? h("b", {}, text) : text;
    const click = () => this.#visit({ ...spot, choice: spot.choice && { ...spot.choice } });
    const row = h(`button.difference.${TONES[style ?? ""] ?? ""}`, { click }, kind);
    this.#rows.push({ row, isAt: (now) => now.pair === spot.pair && isAt(now) });
    return row;
  }

  /** @param {number} place @param {GraphPair} pair */
  #graph(place, { heading, lowered, parting, stages }) {
    return [
      this.#row(heading, spotAt(place, stages.length ? lowered : (parting ?? lowered)), () => true),
      stages.map(({ name, stages: at, changes }) => [
        this.#row([name, "bold"], spotAt(place, at), (now) => `${now.stages}` === `${at}`),
        paged(changes, 40, ({ line, nodes }) =>
          this.#row(line, spotAt(place, lowered, nodes[0]), ({ side, choice }) =>
            nodes.some((both) => choice?.kind === "node" && both[side] === choice.key),
          ),
        ),
      ]),
    ];
  }

  /** @param {Comparison["sections"][number]} section */
  #section([title, lines]) {
    const rows = paged(lines, 40, ([line, spot]) =>
      spot
        ? this.#row(
            line,
            spot,
            (now) => now.side === spot.side && now.choice?.key === spot.choice?.key,
          )
        : h(`div.difference.${TONES[line[1] ?? ""] ?? ""}`, {}, line[0]),
    );
    const isShort = lines.length <= OPEN_UP_TO && lines.every(([[text]]) => text.length < 200);
    const open = isShort ? "" : null;
    return lines.length > 0 && h("details", { open }, h("summary", {}, title), rows);
  }
}
