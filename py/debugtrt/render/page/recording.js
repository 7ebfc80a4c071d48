import { Compile } from "./compile.js";
import { unpack } from "./payload.js";

/** All the compiles. Each is unpacked when it is first wanted. */
export class Recording {
  /** @type {Promise<Model>[]} */
  #opened = [];

  /** @param {Index} index @param {string} prefix of its blocks in the page */
  constructor(index, prefix = "compile") {
    this.prefix = prefix;
    this.index = index;
  }

  /** @param {number} number */
  compile(number) {
    this.#opened[number] ??= unpack(`${this.prefix}-${number}`).then(
      (data) => new Compile(data, number),
    );
    return this.#opened[number];
  }

  /** The newest first. */
  async all() {
    const models = await Promise.all(this.index.compiles.map(({ number }) => this.compile(number)));
    return models.reverse();
  }
}

/** @param {Index} index @param {number | undefined} number */
export function headingOf({ compiles }, number) {
  return compiles.find((heading) => heading.number === number);
}

/** `#3 steps (model.py:12)` @param {Index} index @param {number} number */
export function compileName(index, number) {
  const { title, rank } = /** @type {Heading} */ (headingOf(index, number));
  return `#${number} ${title ?? "unnamed"}${rank === null ? "" : `, rank ${rank}`}`;
}
