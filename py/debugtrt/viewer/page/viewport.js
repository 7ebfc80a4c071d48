import { svg } from "./dom.js";

const MARGIN = 24;

/** An SVG that pans and zooms. A point `p` of the drawing is at `p * scale + (x, y)`. */
export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  /** Whether the user has moved it since it was last placed. */
  moved = false;
  content = svg("g");
  element = svg("svg.canvas", {}, this.content);

  constructor() {
    const { element } = this;
    element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.#drag(event));
  }

  get #size() {
    return this.element.getBoundingClientRect();
  }

  /** @param {number} x @param {number} y */
  moveTo(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.content.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  /** @param {number} factor */
  zoom(factor, x = this.#size.width / 2, y = this.#size.height / 2) {
    const scale = Math.min(3, Math.max(0.01, this.scale * factor));
    const by = scale / this.scale;
    this.moveTo(x - (x - this.x) * by, y - (y - this.y) * by, scale);
    this.moved = true;
  }

  /**
   * Show all of `area` or, where it must stay readable, its top.
   * @param {Rect} area @param {boolean} readable
   */
  fit(area, readable) {
    const { width, height } = this.#size;
    const across = (width - 2 * MARGIN) / area.width;
    const whole = Math.min(across, (height - 2 * MARGIN) / area.height);
    const least = readable ? Math.max(0.78, Math.min(0.9, across)) : 0.01;
    const scale = Math.min(1, Math.max(least, whole || 1));
    const x = width / 2 - (area.x + area.width / 2) * scale;
    this.moveTo(x, MARGIN - area.y * scale, scale);
    this.moved = false;
  }

  /**
   * Bring `box` to the middle, unless it is at least `clearance` from the edges already.
   * @param {Rect} box @param {number} clearance
   */
  reveal(box, clearance) {
    const { width, height } = this.#size;
    const { scale } = this;
    const tall = Math.min(box.height * scale, height - 2 * MARGIN);
    const [left, top, wide] = [box.x * scale + this.x, box.y * scale + this.y, box.width * scale];
    /** @param {number} start @param {number} size @param {number} room */
    const shift = (start, size, room) =>
      start >= clearance && start + size <= room - clearance ? 0 : (room - size) / 2 - start;
    this.moveTo(this.x + shift(left, wide, width), this.y + shift(top, tall, height));
  }

  /** Put the top of `now` where that of `was` is on the screen. @param {Rect} was @param {Rect} now */
  hold(was, now) {
    const sideways = was.x + was.width / 2 - now.x - now.width / 2;
    this.moveTo(this.x + sideways * this.scale, this.y + (was.y - now.y) * this.scale);
  }

  /** How far the top of `box` is from the middle of the screen. @param {Rect} box */
  distance(box) {
    const { width, height } = this.#size;
    const x = (box.x + box.width / 2) * this.scale + this.x;
    return Math.hypot(x - width / 2, box.y * this.scale + this.y - height / 2);
  }

  /** A pinch arrives as a wheel event with the control key. @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const unit = event.deltaMode ? 16 : 1;
    if (event.ctrlKey || event.metaKey) {
      const amount = Math.max(-30, Math.min(30, event.deltaY * unit));
      const { left, top } = this.#size;
      this.zoom(Math.exp(-amount / 120), event.clientX - left, event.clientY - top);
    } else {
      this.moveTo(this.x - event.deltaX * unit, this.y - event.deltaY * unit);
      this.moved = true;
    }
  }

  /** @param {PointerEvent} start */
  #drag(start) {
    if (start.button !== 0) return;
    const { x, y, element } = this;
    const listening = new AbortController();
    const { signal } = listening;
    /** @param {PointerEvent} event */
    const move = (event) => {
      const [dx, dy] = [event.clientX - start.clientX, event.clientY - start.clientY];
      if (Math.hypot(dx, dy) < 4 && !element.hasPointerCapture(event.pointerId)) return;
      element.setPointerCapture(event.pointerId); // which also keeps the click from a box
      this.moveTo(x + dx, y + dy);
      this.moved = true;
    };
    window.addEventListener("pointermove", move, { signal });
    for (const end of ["pointerup", "pointercancel"]) {
      window.addEventListener(end, () => listening.abort(), { signal });
    }
  }
}
