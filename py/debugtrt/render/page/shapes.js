// The SVG of one box or wire.

import { count, svg } from "./dom.js";
import { HEADER } from "./plan.js";

/** @type {Record<Mark, string>} */
export const SIGNS = { created: "+", erased: "−", edited: "~", moved: "⇄", trouble: "!" };
const LETTER = 6.7; // pixels, in the drawing's monospace font
const SMALL_LETTER = 5.8;
const NARROWEST = 1.42; // times as many letters

/** @typedef {Partial<Record<Mark | "lit", number>>} Tally */

/**
 * A name loses its middle, since it is the end that tells names apart. A shape loses its end.
 * @param {string} text @param {number} room in letters
 */
function clip(text, room) {
  const letters = Math.floor(room);
  if (text.length <= letters) return text;
  if (text.startsWith("(")) return `${text.slice(0, letters - 1)}…`;
  const inner = text.replace(/^([▸▾] )…?[^.]+\./, "$1…"); // a group's frames name the rest
  if (inner !== text) return clip(inner, room);
  const start = Math.floor((letters - 1) / 3);
  return `${text.slice(0, start)}…${text.slice(start + 1 - letters)}`;
}

/** @param {Model} model @param {Item} item */
function runsIn(model, item) {
  if (!item.group || item.node === null) return null;
  const segment = model.data.report?.segments.find(({ name }) => name === item.label);
  if (!segment) return null;
  return segment.runs_in === "tensorrt" ? "TensorRT" : "PyTorch";
}

/** The lines of text in a box. @param {Model} model @param {number} stage @param {Box} box */
function linesOf(model, stage, { item, kind, outside, open, width }) {
  if (!item) {
    const more = outside.length > 1 ? ` +${outside.length - 1}` : "";
    return [`${kind === "in" ? "from" : "to"} ${model.node(outside[0], stage).name}${more}`];
  }
  if (item.group) {
    const own = item.node === null ? 0 : 1;
    const size = [runsIn(model, item), count(item.size - own, "node")].filter(Boolean).join(" · ");
    const heading = `▾ ${item.label}  ${size}`;
    if (open) return [heading.length * LETTER < width - 16 ? heading : `▾ ${item.label}`];
    const [first, last] = item.label.split(" … ");
    const long = last?.length > 4 && (item.label.length + 2) * LETTER > width - 16;
    if (long) return [`▸ ${first}`, `… ${last}`, size];
    const segment = model.data.report?.segments.find(({ name }) => own && name === item.label);
    const outputs = segment?.outputs.map((text) => text.replace(/^\w+: /, "")).join(", ");
    const result = item.group[5];
    return [
      `▸ ${item.label}`,
      size,
      outputs ?? (result === null ? "" : (model.node(result, stage).value ?? "")),
    ];
  }
  const { name, op, target, value, module } = model.node(item.node ?? 0, stage);
  const shape = value ?? (op === "output" ? "" : "shape unknown");
  if (kind === "weight") return [op === "get_attr" ? target : name, shape];
  // A module of one op has no frame, so the op's box names it.
  const outer = item.parent?.label ?? "";
  const own = op.startsWith("call_") && module !== outer ? (module ?? "") : "";
  const relative = own.startsWith(`${outer}.`) ? own.slice(outer.length + 1) : own;
  return [name, target.replace(/\.default$/, ""), shape, relative];
}

/**
 * @param {Model} model @param {number} stage @param {Box} box
 * @param {{mark?: Mark, lit: boolean, within: Tally, gauge?: Gauge}} status
 */
export function boxShape(model, stage, box, { mark, lit, within, gauge }) {
  const { item, kind, open, width, height } = box;
  const [title, second, third, module] = linesOf(model, stage, box);
  const place = item && runsIn(model, item)?.toLowerCase();
  const classes = [kind, item?.group && "group", open && "open", place, mark, lit && "lit"];
  if (!open && within.lit) classes.push("holds-lit");

  const room = width - 16;
  const tag = module && title.length + module.length + 2 <= room / LETTER ? module : "";
  const texts = [title, second, third].map((text, line) => {
    const at = item
      ? { x: 8, y: (kind === "weight" ? 14 : 17) + 14 * line }
      : { x: width / 2, y: 13 };
    if (!text) return null;
    const [space, letter] = kind === "op" ? [room, LETTER] : [width - 14, SMALL_LETTER];
    // Narrower letters are better than missing ones.
    const shown = clip(text, (space * NARROWEST) / letter);
    const textLength = shown.length * letter > space ? space : null;
    return svg(`text.line${line}`, { ...at, textLength, lengthAdjust: "spacingAndGlyphs" }, shown);
  });
  const signs = /** @type {Mark[]} */ (Object.keys(SIGNS));
  const badges = [
    mark && SIGNS[mark],
    ...signs.map((name) => !open && within[name] && `${SIGNS[name]}${within[name]}`),
    !open && within.lit && `●${within.lit}`,
  ];
  const said = [title, second, third, module && `in module ${module}`, mark, gauge?.said].filter(
    Boolean,
  );
  const face = svg(
    "g.face",
    {
      role: "button",
      tabindex: 0,
      "data-key": item?.key ?? null,
      "aria-expanded": item?.group ? open : null,
    },
    svg("title", {}, said.join("\n")),
    svg("rect.ring", {
      x: -5,
      y: -5,
      width: width + 10,
      height: (open ? HEADER : height) + 10,
      rx: 10,
    }),
    svg("rect.plate", { width, height: open ? HEADER : height, rx: item ? 6 : 9 }),
    texts,
    tag && svg("text.tag", { x: width - 8, y: 17 }, tag),
  );
  const node = item && item.node !== null ? model.node(item.node, stage).name : null;
  const shape = svg(
    ["g.box", ...classes.filter(Boolean)].join("."),
    {
      transform: `translate(${box.x} ${box.y})`,
      "data-node": node,
      "data-group": item?.group ? item.label : null,
    },
    open && svg("rect.frame", { width, height, rx: 6 }),
    item?.group && !open && svg("rect.stack", { x: 3, y: 3, width, height, rx: 6 }),
    face,
    badge("g.badge", badges.filter(Boolean).join(" "), width + 6, -10),
    gauge && !open && badge(`g.gauge.${gauge.tone}`, gauge.text, width + 6, height - 3),
  );
  const label = /** @type {Element} */ (texts[0]);
  return { shape, face, label, spare: room - (label?.textContent?.length ?? 0) * LETTER };
}

/** @param {string} selector @param {string} text @param {number} right @param {number} top */
function badge(selector, text, right, top) {
  const width = text.length * LETTER + 10;
  return (
    text &&
    svg(
      selector,
      { transform: `translate(${right - width} ${top})` },
      svg("rect", { width, height: 16, rx: 8 }),
      svg("text", { x: width / 2, y: 12 }, text),
    )
  );
}

/** @param {Wire} wire @param {boolean} lit */
export function wireShape({ points }, lit) {
  const steps = points.map(([x, y], place) => {
    if (place === 0) return `M${x} ${y}`;
    if (place % 2) return `V${y}`;
    const [fromX, fromY] = points[place - 1];
    const middle = (fromY + y - 5) / 2;
    return `C${fromX} ${middle} ${x} ${middle} ${x} ${y - 5}`;
  });
  const arrow = "m-3.5 -5l3.5 5l3.5 -5";
  return svg(lit ? "path.wire.lit" : "path.wire", { d: steps.join("") + arrow });
}
