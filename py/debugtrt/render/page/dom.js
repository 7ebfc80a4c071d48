// Building elements. Strings become text nodes; nothing here parses markup.

/** @typedef {Record<string, string | number | boolean | null | (() => void)>} Attributes */

/** @param {Content} content @returns {(Node | string)[]} */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  return content ? [content] : [];
}

/**
 * @template {Element} E
 * @param {E} element @param {string[]} classes @param {Attributes} attributes
 * @param {Content} content
 */
function build(element, classes, attributes, content) {
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null) element.setAttribute(name, String(value));
  }
  for (const child of flatten(content)) element.append(child);
  return element;
}

/**
 * `h("p.dim", {title: "…", click: handler}, "text")`
 * @param {string} selector @param {Attributes} attributes @param {Content[]} content
 */
export function h(selector, attributes = {}, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, attributes, content);
}

/** @param {string} selector @param {Attributes} attributes @param {Content[]} content */
export function svg(selector, attributes = {}, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return build(element, classes, attributes, content);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Replace the children. The keyboard's focus stays on the one with the same `data-key`.
 * @param {Element} parent @param {Content[]} content
 */
export function fill(parent, ...content) {
  const children = flatten(content);
  if (children.length === 1 && parent.childNodes.length === 1) {
    if (parent.firstChild === children[0]) return;
  }
  const active = document.activeElement;
  const key = parent.contains(active) ? active?.getAttribute("data-key") : null;
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
  const heir = key ? parent.querySelector(`[data-key="${CSS.escape(key)}"]`) : null;
  if (heir instanceof HTMLElement || heir instanceof SVGElement) {
    heir.focus({ preventScroll: true });
  }
}

/**
 * One page of the items, the one with item `around`, and buttons for the others.
 * @template T
 * @param {T[]} items @param {number} size @param {(item: T) => Content} render
 * @returns {Content}
 */
export function paged(items, size, render, around = 0) {
  const start = Math.max(0, around - (around % size));
  const [earlier, later] = [items.slice(0, start), items.slice(start + size)];
  /** @param {T[]} rest @param {string} label @param {number} from */
  function button(rest, label, from) {
    const click = () => {
      const shown = flatten(paged(rest, Math.max(size, 100), render, from));
      const first = shown.find((one) => one instanceof HTMLElement);
      const focused = document.activeElement === more;
      more.replaceWith(...shown);
      if (focused) (first?.querySelector("button") ?? first)?.focus({ preventScroll: true });
    };
    const more = h("button.link.more", { click }, `${count(rest.length)} ${label}…`);
    return rest.length > 0 && more;
  }
  return [
    button(earlier, "earlier", start - 1),
    items.slice(start, start + size).map(render),
    button(later, "more", 0),
  ];
}

/** Labelled rows. Empty ones are left out. @param {[string, Content][]} rows */
export function facts(rows) {
  const shown = rows.filter(([, content]) => flatten(content).length);
  const pairs = shown.map(([label, content], place) => [
    h("dt", {}, label !== shown[place - 1]?.[0] && label),
    h("dd", {}, content),
  ]);
  return h("dl", {}, pairs);
}

/** @param {number} number @param {string} [noun] */
export function count(number, noun) {
  const digits = `${number}`.replace(/\B(?=(\d{3})+$)/g, ",");
  return noun ? `${digits} ${noun}${number === 1 ? "" : "s"}` : digits;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(1)} s`;
  return seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
}

/**
 * A table whose rows are `paged`. With no items there is none.
 * @template T
 * @param {string[]} headings @param {T[]} items @param {number} size
 * @param {(item: T) => Content[]} cells
 */
export function table(headings, items, size, cells) {
  /** @param {string} tag @param {Content[]} texts */
  const row = (tag, texts) =>
    h(
      "tr",
      {},
      texts.map((text) => h(tag, {}, text)),
    );
  const rows = paged(items, size, (item) => row("td", cells(item)));
  return items.length > 0 && h("table", {}, row("th", headings), rows);
}

/** @param {unknown} error */
export function apologise(error) {
  const advice = "Open it in a current browser, or write it again with debugtrt.";
  fill(byId("view"), h("p.empty", {}, `This report can't be shown (${error}). ${advice}`));
  reportError(error);
}
