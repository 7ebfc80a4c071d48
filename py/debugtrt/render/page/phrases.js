// Text as Python has worded it, with a link for each thing that it mentions.

import { h } from "./dom.js";
import { choiceLink, stageLink } from "./links.js";

/** @param {Scene} scene @param {Phrase} pieces @returns {Content} */
export function phrase(scene, pieces) {
  const { model } = scene;
  return pieces.map((piece) => {
    if (typeof piece === "number") return model.text(piece);
    const [text, kind, key] = piece;
    if (kind === "code") return h("span.code", {}, model.text(text));
    if (kind === "stage") return stageLink(model, key, model.text(text));
    return choiceLink(scene, { kind, key }, model.text(text));
  });
}

/** Labelled rows, for `facts`. @param {Scene} scene @param {Row[]} rows @returns {[string, Content][]} */
export function worded(scene, rows = []) {
  return rows.map((row) => {
    const [label, ...pieces] = scene.model.data.rows[row];
    return [scene.model.data.strings[label], phrase(scene, pieces)];
  });
}
