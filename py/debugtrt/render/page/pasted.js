// The page's half of query/pasted.py, which explains these functions and makes the clues.

const WHOLE = 1e9;

/** @param {string} text */
export function squeeze(text) {
  return text.replace(/[\0- \x85\xa0\u2028\u2029\ufeff]+/g, " ").replace(/^ | $/g, "");
}

/** @param {Clue} clue @param {string} text */
export function likeness({ whole, blame, keys, support }, text) {
  if (text.includes(" ") && whole.includes(text)) return WHOLE;
  const blamed = text.match(/While executing %.*?kwargs = \{/g);
  if (blame && blamed && !blamed.includes(blame)) return 0;
  /** @param {string[][]} phrases */
  const length = (phrases) =>
    phrases
      .filter((pieces) => pieces.every((piece) => text.includes(piece)))
      .flat()
      .join("").length;
  return length(keys) && length(keys) + length(support);
}

/** @param {string} text @param {string[]} names */
export function layersIn(text, names) {
  const present = [...new Set(names.filter((name) => name && text.includes(name)))];
  /** @type {Set<string>} */
  const found = new Set();
  let rest = text;
  for (const name of present.sort((a, b) => b.length - a.length || (a < b ? -1 : 1))) {
    const literal = name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    const without = rest.replace(new RegExp(`${literal}(?!-\\[graph |#[0-9])`, "g"), "\0");
    if (without !== rest) found.add(name);
    rest = without;
  }
  return found;
}

/** @param {string} text @returns {[name: string, line: string | undefined][]} */
export function nodesIn(text) {
  const patterns = [
    /\bnode=(\w+)(?:;source=([^;"]+?:\d+))?/g,
    /While executing %(\w+)/g,
    /(?:^|[ ([])%(\w+)/g,
  ];
  const found = patterns.map((pattern) => [...text.matchAll(pattern)]).find((all) => all.length);
  return (found ?? []).map(([, name, line]) => [name, line]);
}

/** @param {string} text */
export function framesIn(text) {
  const frames = [...text.matchAll(/File "([^"]+)", line (\d{1,9})/g)];
  return frames.map(([, file, line]) => `${file}:${line}`).reverse();
}
