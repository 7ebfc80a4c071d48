import { byId } from "./dom.js";

const LEAST = 140; // pixels, for a panel
const STEP = 24;

/** The stage list and the selection panel, which fold and resize. */
export class Panels {
  /** Here the selection lies under the drawing. panels.css has the same width. */
  #narrow = matchMedia("(max-width: 899px)");
  /** What the user folded or unfolded. @type {Partial<Record<Side, boolean>>} */
  #chosen = {};
  #selected = false;

  #comparing;

  /** @param {boolean} comparing then the list is the answer, and the drawings need the room */
  constructor(comparing = false) {
    this.#comparing = comparing;
    for (const side of /** @type {Side[]} */ (["stages", "side"])) {
      byId(`toggle-${side}`).addEventListener("click", () => this.toggle(side));
      this.#installGrip(side);
    }
    this.#narrow.addEventListener("change", () => this.#apply());
  }

  /** @param {Pick<State, "view" | "choice">} state */
  show({ view, choice }) {
    document.body.dataset.view = view;
    this.#selected = choice !== null;
    this.#apply();
  }

  /** @param {Side} side */
  toggle(side) {
    this.#chosen[side] = !this.#isOpen(side);
    this.#apply();
  }

  /** @param {Side} side */
  #isOpen(side) {
    if (side === "stages") return this.#chosen[side] ?? (this.#comparing || !this.#narrow.matches);
    return this.#chosen[side] ?? (this.#selected || !(this.#comparing || this.#narrow.matches));
  }

  #apply() {
    for (const side of /** @type {Side[]} */ (["stages", "side"])) {
      document.body.classList.toggle(`without-${side}`, !this.#isOpen(side));
      byId(`toggle-${side}`).setAttribute("aria-expanded", `${this.#isOpen(side)}`);
    }
    byId("grip-side").ariaOrientation = this.#narrow.matches ? "horizontal" : "vertical";
  }

  /** @param {Side} side */
  #installGrip(side) {
    const grip = byId(`grip-${side}`);
    const below = () => side === "side" && this.#narrow.matches;
    /** @param {number} size */
    const resize = (size) => {
      const most = below() ? innerHeight * 0.7 : innerWidth * 0.45;
      const pixels = Math.round(Math.max(LEAST, Math.min(most, size)));
      document.body.style.setProperty(`--${below() ? "below" : side}`, `${pixels}px`);
      grip.ariaValueNow = `${pixels}`;
    };
    grip.addEventListener("pointerdown", (event) => grip.setPointerCapture(event.pointerId));
    grip.addEventListener("pointermove", ({ pointerId, clientX, clientY }) => {
      if (!grip.hasPointerCapture(pointerId)) return;
      resize(below() ? innerHeight - clientY : side === "side" ? innerWidth - clientX : clientX);
    });
    grip.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
      if (!step) return;
      event.stopPropagation();
      const { offsetWidth, offsetHeight } = byId(side);
      resize((below() ? offsetHeight : offsetWidth) + step * (side === "side" ? -STEP : STEP));
    });
  }
}
