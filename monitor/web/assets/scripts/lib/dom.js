// Building blocks of a view. Strings always become text nodes, so no name is ever read as HTML.

/** `h("a.agent", {href}, "text", child)`: attributes are optional, and `on…` attributes are listeners. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElement(tag || "div"), classes, rest);
}

function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

function filled(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(rest));
  return element;
}

/** Children, flattened, without those that a condition left out. */
const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** `span` is in twelfths of the page's width; `about` says how to read the card; `place` names it across drawings. */
function card({ title, about, span = 12, controls, place = title }, ...content) {
  const top = h(".top", h("h2", title), controls && h(".row", controls), about && h("p", about));
  return h("section.card", { style: `--span: ${span}`, "data-place": place }, top, content);
}

const stack = (span, ...cards) => h(".stack", { style: `--span: ${span}` }, cards);
const multiples = (least, items) => h(".multiples", { style: `--least: ${least}px` }, items);
const empty = (title, why) => h(".empty", h("b", title), why);
const absent = (title, why) => h("section.card", empty(title, why));
const note = (text) => h("p.note", text);
const caution = (...content) => h("p.caution", content);
const soft = (...content) => h("span.soft", content);

/** The head of a view. `figures` are [value, label] pairs; one without a value is left out. */
function lead(title, about, figures = []) {
  const shown = figures.filter(([value]) => value != null).map(([value, label]) => h("div", h("b", value), label));
  return h(".lead", h("div", h("h1", title), h("p", about)), h(".figures", shown));
}

/** [label, value] pairs; one without a value is left out. */
function facts(pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== false && value !== "");
  return h(
    "dl",
    given.map(([label, value]) => [h("dt", label), h("dd", value)]),
  );
}

/** A bar that is `fraction` full, with a tick at the fraction `mark`. */
function meter(fraction, mark) {
  const bar = h(fraction >= mark ? "i.over" : "i", { style: `width: ${100 * Math.min(1, fraction)}%` });
  return h(".meter", bar, mark && h("u", { style: `left: ${100 * mark}%` }));
}
