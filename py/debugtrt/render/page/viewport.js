import { svg } from "./dom.js";

const MARGIN = 24;
const KEPT = 100; // how much of the drawing stays on the screen, however far the user pans
const TOP = 34; // leaves room for the trail
/** The least scale at which the text in a box is easy to read. */
const READABLE = 0.78;

/**
 * From where to where the highest of the boxes in `area` reach, taking no more than fit in `room`.
 * @param {Rect[]} boxes @param {Rect} area @param {number} room
 */
function topmost(boxes, area, room) {
  /** @param {Rect} box */
  const isInside = ({ x, y }) =>
    x >= area.x && x < area.x + area.width && y >= area.y && y < area.y + area.height;
  const [first = area, ...others] = boxes.filter(isInside).sort((a, b) => a.y - b.y);
  let [left, right] = [first.x, first.x + first.width];
  for (const { x, width } of others) {
    const [from, to] = [Math.min(left, x), Math.max(right, x + width)];
    if (to - from <= room) [left, right] = [from, to];
  }
  return { left, right };
}

/** An SVG that pans and zooms. A point `p` of the drawing is at `p * scale + (x, y)`. */
export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  width = 0;
  height = 0;
  /** All that is drawn. @type {Rect} */
  area = { x: 0, y: 0, width: 0, height: 0 };
  /** Whether the user has moved it since it was last placed. */
  moved = false;
  /** Pans and zooms along with this one. @type {Viewport | null} */
  partner = null;
  content = svg("g");
  element = svg("svg.canvas", {}, this.content);
  #onMove;
  /** Where each finger, or the mouse, last was. @type {Map<number, [number, number]>} */
  #pointers = new Map();

  /** @param {() => void} onMove */
  constructor(onMove) {
    const { element } = this;
    this.#onMove = onMove;
    element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.#track(event));
  }

  /** Take the element's size, and keep in the middle what was there. */
  measure() {
    const { width, height } = this.element.getBoundingClientRect();
    if (!width || (width === this.width && height === this.height)) return;
    const shift = this.width && (width - this.width) / 2;
    Object.assign(this, { width, height });
    this.moveTo(this.x + shift, this.y);
  }

  /** @param {number} x @param {number} y */
  moveTo(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.content.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.#onMove();
  }

  /** The user's zoom about a point of the screen, and pan. @param {number} factor */
  steer(factor, x = this.width / 2, y = this.height / 2, dx = 0, dy = 0) {
    const views = this.partner ? [this, this.partner] : [this];
    for (const view of views) {
      const scale = Math.min(3, Math.max(0.01, view.scale * factor));
      const by = scale / view.scale;
      view.moveTo(x - (x - view.x) * by + dx, y - (y - view.y) * by + dy, scale);
      view.moved = true;
    }
    // Partners stay in step, so both come back only as far as the nearer one must.
    const ways = views.map((view) => view.#wayBack());
    const [across, down] = [0, 1].map((axis) =>
      ways.map((way) => way[axis]).reduce((a, b) => (Math.abs(a) < Math.abs(b) ? a : b)),
    );
    if (across || down) for (const view of views) view.moveTo(view.x + across, view.y + down);
  }

  /** How far to move, across and down, for the drawing's edge to be on the screen. */
  #wayBack() {
    const { x, y, width, height } = this.onScreen(this.area);
    /** @param {number} start @param {number} size @param {number} room */
    function back(start, size, room) {
      const kept = Math.min(KEPT, size, room);
      return Math.max(kept - start - size, Math.min(0, room - kept - start));
    }
    return [back(x, width, this.width), back(y, height, this.height)];
  }

  /**
   * Show all of `area` or, where it must stay readable, its top: as many of `boxes` as fit.
   * @param {Rect} area @param {boolean} readable @param {Rect[]} boxes
   */
  fit(area, readable, boxes) {
    const across = (this.width - 2 * MARGIN) / area.width;
    const whole = Math.min(across, (this.height - TOP - MARGIN) / area.height);
    const least = readable ? Math.max(READABLE, Math.min(0.9, across)) : 0.01;
    const scale = Math.min(1, Math.max(least, whole || 1));
    const [width, height] = [this.width - MARGIN, this.height].map((size) => size / scale);
    const { left, right } =
      area.width <= width
        ? { left: area.x, right: area.x + area.width }
        : topmost(boxes, { ...area, height }, width);
    this.moveTo(this.width / 2 - ((left + right) / 2) * scale, TOP - area.y * scale, scale);
    this.moved = false;
  }

  /**
   * Bring `box` to the middle, large enough to read, unless it is `clearance` from the edges.
   * @param {Rect} box @param {number} clearance
   */
  reveal(box, clearance) {
    const small = this.scale < 0.75 * READABLE;
    if (small) this.scale = 0.9;
    const { x, y, width, height } = this.onScreen(box);
    /** @param {number} start @param {number} size @param {number} room */
    const shift = (start, size, room) =>
      !small && start >= clearance && start + size <= room - clearance
        ? 0
        : (room - size) / 2 - start;
    const tall = Math.min(height, this.height - 2 * TOP);
    this.moveTo(this.x + shift(x, width, this.width), this.y + shift(y, tall, this.height));
  }

  /**
   * Move as little as it takes to show `area` or, if that is too wide to read, its `core`.
   * @param {Rect} area @param {Rect} core
   */
  bring(area, core) {
    const room = this.width - MARGIN;
    const top = this.onScreen(area).y;
    const wanted = Math.max(READABLE, Math.min(this.scale, room / area.width));
    const middle = this.onScreen(core).x + (core.width * this.scale) / 2;
    this.scale = wanted;
    this.x = middle - (core.x + core.width / 2) * wanted;
    this.y = top - area.y * wanted;
    const whole = this.onScreen(area);
    const fits = whole.width <= room + 1;
    const { x, width } = fits ? whole : this.onScreen(core);
    const dx = fits
      ? Math.max(MARGIN / 2 - x, Math.min(0, this.width - MARGIN / 2 - x - width))
      : (this.width - width) / 2 - x;
    const dy = Math.max(TOP - whole.y, Math.min(0, this.height - MARGIN - whole.y - whole.height));
    this.moveTo(this.x + dx, this.y + dy);
  }

  /**
   * Put the top of `now` where that of `was` is on the screen of `other`.
   * @param {Rect} was @param {Rect} now @param {Viewport} other
   */
  hold(was, now, other = this) {
    const { x, y, scale } = other;
    const sideways = was.x + was.width / 2 - now.x - now.width / 2;
    this.moveTo(x + sideways * scale, y + (was.y - now.y) * scale, scale);
  }

  /** @param {Rect} box @returns {Rect} */
  onScreen({ x, y, width, height }) {
    const { scale } = this;
    const corner = { x: x * scale + this.x, y: y * scale + this.y };
    return { ...corner, width: width * scale, height: height * scale };
  }

  /** Whether any of it is on the screen. @param {Rect} box */
  shows(box) {
    const { x, y, width, height } = this.onScreen(box);
    return x < this.width && x + width > 0 && y < this.height && y + height > 0;
  }

  /** How far the top of `box` is from the middle of the screen. @param {Rect} box */
  distance(box) {
    const { x, y, width } = this.onScreen(box);
    return Math.hypot(x + width / 2 - this.width / 2, y - this.height / 2);
  }

  /** A pinch on a touchpad arrives as a wheel event with the control key. @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const unit = event.deltaMode ? 16 : 1;
    if (event.ctrlKey || event.metaKey) {
      const amount = Math.max(-30, Math.min(30, event.deltaY * unit));
      const { left, top } = this.element.getBoundingClientRect();
      this.steer(Math.exp(-amount / 120), event.clientX - left, event.clientY - top);
    } else {
      this.steer(1, 0, 0, -event.deltaX * unit, -event.deltaY * unit);
    }
  }

  /** One pointer drags. Two drag and zoom, keeping the drawing under both. @param {PointerEvent} start */
  #track({ button, pointerId, clientX, clientY }) {
    if (button !== 0) return;
    const { element } = this;
    const { left, top } = element.getBoundingClientRect();
    const listening = new AbortController();
    const { signal } = listening;
    let dragging = false;
    this.#pointers.set(pointerId, [clientX - left, clientY - top]);
    const grasp = () => {
      const [[x0, y0], [x1, y1] = [x0, y0]] = this.#pointers.values();
      return { x: (x0 + x1) / 2, y: (y0 + y1) / 2, span: Math.hypot(x1 - x0, y1 - y0) || 1 };
    };
    /** @param {PointerEvent} event */
    const move = (event) => {
      if (event.pointerId !== pointerId) return;
      dragging ||= Math.hypot(event.clientX - clientX, event.clientY - clientY) >= 4;
      if (!dragging) return;
      element.setPointerCapture(pointerId); // which also keeps the click from a box
      const was = grasp();
      this.#pointers.set(pointerId, [event.clientX - left, event.clientY - top]);
      const now = grasp();
      this.steer(now.span / was.span, was.x, was.y, now.x - was.x, now.y - was.y);
    };
    /** @param {PointerEvent} event */
    const end = (event) => {
      if (event.pointerId !== pointerId) return;
      this.#pointers.delete(pointerId);
      listening.abort();
    };
    window.addEventListener("pointermove", move, { signal });
    window.addEventListener("pointerup", end, { signal });
    window.addEventListener("pointercancel", end, { signal });
  }
}
