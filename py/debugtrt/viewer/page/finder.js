import { byId, fill, h } from "./dom.js";
import { search } from "./search.js";
import { go } from "./state.js";

/** Wire up the search box. @param {() => Scene} current */
export function installFinder(current) {
  const input = /** @type {HTMLInputElement} */ (byId("search"));
  const list = byId("hits");
  /** @type {Hit[]} */
  let hits = [];
  let active = 0;

  /** @param {boolean} open */
  function setOpen(open) {
    list.hidden = !open;
    input.setAttribute("aria-expanded", `${open}`);
  }

  /** @param {Hit} hit */
  function take(hit) {
    input.blur();
    go(hit.change());
  }

  function draw() {
    const rows = hits.map((hit, place) =>
      h(
        "div.hit",
        {
          role: "option",
          id: `hit-${place}`,
          "aria-selected": place === active,
          click: () => take(hit),
        },
        h("span.kind", {}, hit.kind),
        h("b.code", {}, hit.title),
        h("span.dim", {}, hit.detail),
      ),
    );
    const none = h("p.empty", {}, "Nothing in this compile matches. Try part of a name.");
    fill(list, rows.length ? rows : none);
    setOpen(input.value.trim() !== "");
    input.setAttribute("aria-activedescendant", rows[active]?.id ?? "");
    rows[active]?.scrollIntoView({ block: "nearest" });
  }

  function update() {
    hits = search(current(), input.value);
    active = 0;
    draw();
  }

  input.addEventListener("input", update);
  input.addEventListener("focus", update);
  input.addEventListener("blur", () => setOpen(false));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") input.blur();
    else if (event.key === "Enter" && hits[active]) take(hits[active]);
    else if (step && hits.length) {
      event.preventDefault();
      active = (active + step + hits.length) % hits.length;
      draw();
    }
  });
}
