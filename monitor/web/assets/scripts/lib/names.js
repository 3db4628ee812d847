// Long names, shortened so that no two that the page knows look the same.

const [WHOLE_NAME, HEAD, TAIL, AROUND] = [20, 8, 6, 3];
const namesByEnds = new Map();
const shortNames = new Map();

function ends(name) {
  const letters = [...name];
  return letters.length <= WHOLE_NAME ? name : `${letters.slice(0, HEAD).join("")}…${letters.slice(-TAIL).join("")}`;
}

function learnNames(names) {
  for (const name of names) {
    const alike = namesByEnds.get(ends(name)) ?? new Set();
    if (alike.size && !alike.has(name)) shortNames.clear();
    namesByEnds.set(ends(name), alike.add(name));
  }
}

/** Both ends, which is how people tell wallet addresses apart, and the places where names with the same ends differ. */
function short(name) {
  if (!shortNames.has(name)) shortNames.set(name, toldApart(name));
  return shortNames.get(name);
}

function toldApart(name) {
  const letters = [...name];
  let rivals = [...(namesByEnds.get(ends(name)) ?? [])].filter((other) => other !== name).map((other) => [...other]);
  if (!rivals.length) return ends(name);
  const kept = letters.map((_, at) => at < HEAD || at >= letters.length - TAIL);
  for (let at = HEAD; rivals.length; at++) {
    if (at >= letters.length - TAIL) return name;
    if (rivals.some((rival) => rival[at] !== letters[at])) kept.fill(true, at - AROUND, at + AROUND + 1);
    rivals = rivals.filter((rival) => rival[at] === letters[at]);
  }
  const shortened = letters.map((letter, at) => (kept[at] ? letter : kept[at - 1] ? "…" : "")).join("");
  return shortened.length + AROUND < name.length ? shortened : name;
}
