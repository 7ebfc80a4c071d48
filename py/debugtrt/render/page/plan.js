// Where everything that is open goes. Each group was laid out with its boxes closed; a box
// that opens makes its row taller, and pushes the rest of that row aside.

const PADDING = 12;
export const HEADER = 26;
const GAP = 22;

/**
 * @param {Scene} scene @param {Tree} tree @param {(item: Item) => boolean} isOpen
 * @returns {Plan}
 */
export function planOf({ model, index }, tree, isOpen) {
  /** @param {Item} owner @returns {Plan} */
  function inside(owner) {
    const [, layout, , producers, consumers] = /** @type {GroupRow} */ (owner.group);
    const [places, edges] = model.data.layouts[layout];
    const waiting = { in: [...producers], out: [...consumers] };
    const inner = owner.items.map((item) => (item.group && isOpen(item) ? inside(item) : null));

    /** @type {Box[]} */
    const boxes = places.map(([kind], place) => {
      const [width, height] = index.sizes[kind];
      const port = kind === "in" || kind === "out" ? waiting[kind] : [];
      const outside = port.splice(0, places[place + 1]?.[0] === kind ? 1 : port.length);
      const box = { kind, item: owner.items[place] ?? null, outside, open: false };
      return { ...box, x: 0, y: 0, width, height, ...framing(inner[place], width) };
    });

    /** @type {{top: number, height: number, grown: [x: number, by: number][]}[]} */
    const rows = [];
    places.forEach(([kind, row, x], place) => {
      const { width, height, open } = boxes[place];
      rows[row] ??= { top: 0, height: 0, grown: [] };
      rows[row].height = Math.max(rows[row].height, height);
      if (open) rows[row].grown.push([x, width - index.sizes[kind][0]]);
    });
    /** @param {number} row @param {number} x */
    const pushed = (row, x) =>
      rows[row].grown.reduce((sum, [at, by]) => sum + (Math.sign(x - at) * by) / 2, x);
    const routes = edges.map(([tail, head, crossings]) => [
      pushed(places[tail][1], places[tail][2]),
      ...crossings.map((x, step) => pushed(places[tail][1] + 1 + step, x)),
      pushed(places[head][1], places[head][2]),
    ]);

    // An edge that goes far sideways needs more room to turn in.
    const reach = rows.map(() => 0);
    routes.forEach((xs, edge) => {
      const first = places[edges[edge][0]][1];
      for (let step = 1; step < xs.length; step++) {
        const row = first + step - 1;
        reach[row] = Math.max(reach[row], Math.abs(xs[step] - xs[step - 1]));
      }
    });
    let bottom = 0;
    rows.forEach((row, place) => {
      row.top = place ? bottom + GAP + Math.min(40, reach[place - 1] / 14) : 0;
      bottom = row.top + row.height;
    });
    places.forEach(([kind, row, x], place) => {
      const box = boxes[place];
      box.x = pushed(row, x) - box.width / 2;
      box.y = rows[row].top + (rows[row].height - box.height) * (kind === "weight" ? 1 : 0.5);
    });

    const wires = edges.map(([from, to], edge) => {
      const [tail, head, xs] = [boxes[from], boxes[to], routes[edge]];
      const points = xs.flatMap((x, step) => {
        const last = step === xs.length - 1;
        const { top, height } = rows[last ? places[to][1] : places[from][1] + step];
        const ys = [step ? top : tail.y + tail.height, last ? head.y : top + height];
        return ys.map((y) => /** @type {[number, number]} */ ([x, y]));
      });
      return { tail, head, points };
    });

    const xs = [...routes.flat(), ...boxes.flatMap((box) => [box.x, box.x + box.width])];
    const left = xs.reduce((a, b) => Math.min(a, b), xs[0] ?? 0);
    const width = xs.reduce((a, b) => Math.max(a, b), left) - left;
    /** @type {Plan} */
    const plan = { width, height: bottom, boxes: [], wires: [] };
    paste(plan, { ...plan, boxes, wires }, -left, 0);
    inner.forEach((part, place) => {
      const { x, y, width } = boxes[place];
      if (part) paste(plan, part, x + (width - part.width) / 2, y + HEADER + PADDING / 2);
    });
    return plan;
  }

  /** @type {Plan} */
  const whole = { width: 0, height: 0, boxes: [], wires: [] };
  for (const root of tree.roots) {
    const part = inside(root);
    const x = whole.width && whole.width + 4 * GAP;
    paste(whole, part, x, 0);
    whole.width = x + part.width;
    whole.height = Math.max(whole.height, part.height);
  }
  return whole;
}

/** The box around an open group. @param {Plan | null} plan @param {number} least */
function framing(plan, least) {
  if (!plan) return {};
  const width = Math.max(least, plan.width) + 2 * PADDING;
  return { open: true, width, height: plan.height + HEADER + 1.5 * PADDING };
}

/** Move `part` into `plan`. @param {Plan} plan @param {Plan} part @param {number} x @param {number} y */
function paste(plan, part, x, y) {
  for (const box of part.boxes) {
    box.x += x;
    box.y += y;
    plan.boxes.push(box);
  }
  for (const wire of part.wires) {
    wire.points = wire.points.map((point) => [point[0] + x, point[1] + y]);
    plan.wires.push(wire);
  }
}
