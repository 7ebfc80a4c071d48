import { byId, fill, h } from "./dom.js";
import { squeeze } from "./pasted.js";
import { search } from "./search.js";
import { go } from "./state.js";

/** Wire up the search box. @param {import("./recording.js").Recording} recording @param {() => Scene} current */
export function installFinder(recording, current) {
  const input = /** @type {HTMLInputElement} */ (byId("search"));
  const list = byId("hits");
  /** @type {Hit[]} */
  let hits = [];
  let active = 0;
  let searching = Promise.resolve();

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
        hit.exact ? "div.hit.exact" : "div.hit",
        {
          role: "option",
          id: `hit-${place}`,
          "aria-selected": place === active,
          "data-compile": hit.compile,
          "data-id": hit.node,
          title: `${hit.title}\n${hit.detail}`,
          click: () => take(hit),
        },
        h("span.kind", {}, hit.kind),
        h("span.what", {}, h("b.code", {}, hit.title), h("span.dim", {}, hit.detail)),
        hit.where && h("span.where.dim", {}, hit.where),
      ),
    );
    const none = h("p.empty", {}, "Nothing in this recording matches. Try part of a name.");
    const split = hits.filter(({ exact }) => exact).length;
    const heading = h("div.similar.dim", { role: "presentation" }, "Similar names");
    const others = rows.length > split && [heading, rows.slice(split)];
    fill(list, rows.length ? [rows.slice(0, split), others] : none);
    list.dataset.query = input.value;
    setOpen(input.value.trim() !== "" && document.activeElement === input);
    input.setAttribute("aria-activedescendant", rows[active]?.id ?? "");
    rows[active]?.scrollIntoView({ block: "nearest" });
  }

  function update() {
    searching = recording.all().then((models) => {
      hits = search(current(), models, input.value);
      active = 0;
      draw();
    });
  }

  input.addEventListener("input", update);
  // A box of one line may drop a line break, and so join two words.
  input.addEventListener("paste", (event) => {
    const text = event.clipboardData?.getData("text/plain");
    if (!text?.includes("\n")) return;
    event.preventDefault();
    input.setRangeText(squeeze(text), input.selectionStart ?? 0, input.selectionEnd ?? 0, "end");
    update();
  });
  input.addEventListener("focus", update);
  input.addEventListener("blur", () => setOpen(false));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") input.blur();
    else if (event.key === "Enter") searching.then(() => hits[active] && take(hits[active]));
    else if (step && hits.length) {
      event.preventDefault();
      active = (active + step + hits.length) % hits.length;
      draw();
    }
  });
}
