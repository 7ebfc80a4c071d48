// Where the arrow keys lead. They follow values into and out of engines, from op to op.

import { ancestors } from "./tree.js";

/** @param {Scene} scene @param {string} key @returns {Id | undefined} */
export function neighbour({ model, stage, lit: [id] }, key) {
  const tree = model.tree(stage);
  const order = [...tree.nodes.keys()];
  /** @param {Id} one */
  const node = (one) => model.node(one, stage);
  /** @param {Id} one */
  const isEngine = (one) => !!tree.nodes.get(one)?.group && node(one).op === "call_module";
  /** The node that calls the graph that `one` is in. @param {Id} one */
  const callerOf = (one) => ancestors(tree.nodes.get(one)).find((x) => x.node !== null)?.node;
  const outputs = new Map(
    order.filter((x) => node(x).op === "output").map((x) => [callerOf(x), x]),
  );

  /** The nodes that compute what `one` only hands on. @param {Id} one @returns {Id[]} */
  function makers(one) {
    const { standsFor } = model.lineage(one);
    if (standsFor >= 0 && tree.nodes.has(standsFor)) return makers(standsFor);
    const { target, inputs, call } = node(one);
    const unpacks = target.endsWith("getitem") && isEngine(inputs[0]);
    const output = unpacks ? outputs.get(inputs[0]) : isEngine(one) ? outputs.get(one) : undefined;
    if (output === undefined) return [one];
    const results = node(output).inputs;
    const place = Number(call.match(/\d+/));
    return (unpacks ? results.slice(place, place + 1) : results).flatMap(makers);
  }
  /** @param {Id} one */
  function isJoint(one) {
    if (isEngine(one) || makers(one)[0] !== one) return true;
    return node(one).op === "output" && isEngine(callerOf(one) ?? one);
  }
  /** Ops come before weights and inputs. @param {Id[]} ids */
  const best = (ids) => ids.find((one) => node(one).inputs.length && !isJoint(one)) ?? ids[0];

  if (id === undefined) return best(order);
  if (key === "ArrowUp") {
    const handsOn = !isEngine(id) && makers(id)[0] !== id;
    return best(handsOn ? makers(id) : node(id).inputs.flatMap(makers));
  }
  const later = order.slice(order.indexOf(id) + 1);
  if (key === "ArrowLeft") return order.slice(0, order.indexOf(id)).findLast((x) => !isJoint(x));
  if (key === "ArrowRight") return later.find((x) => !isJoint(x));
  if (isEngine(id)) return best(later);
  const values = node(id).op === "output" ? node(id).inputs.flatMap(makers) : makers(id);
  /** @param {Id} input */
  const carries = (input) => makers(input).some((maker) => values.includes(maker));
  return later.find((one) => !isJoint(one) && node(one).inputs.some(carries));
}
