// What the reader has chosen. It is kept by key, outside the page, so that a live update does not undo it.

const choices = new Map();

const chosen = (key, fallback) => (choices.has(key) ? choices.get(key) : fallback);

function choose(key, value) {
  choices.set(key, value);
  render();
}

/** Buttons of which one is pressed. `options` are [value, label] pairs. */
function switcher(key, current, options) {
  const button = ([value, label]) =>
    h(
      "button",
      { "aria-pressed": value === current, "data-focus": `${key} ${value}`, onclick: () => choose(key, value) },
      label,
    );
  return h(".switch", options.map(button));
}

function dropdown(key, current, options, label) {
  const onchange = (event) => choose(key, options[event.target.selectedIndex][0]);
  const items = options.map(([value, text]) => h("option", { selected: value === current ? "" : null }, text));
  return h("select", { "aria-label": label, "data-focus": key, onchange }, items);
}

/** A box for text or a day, whose value is a choice. */
function field(key, label, attributes) {
  const box = kept(key, "input", { "aria-label": label, onchange: () => choose(key, box.value), ...attributes });
  if (box !== document.activeElement && box.value !== chosen(key, "")) box.value = chosen(key, "");
  return box;
}

const keptElements = new Map();

/** The same element in every drawing, so that what was typed into it stays. */
function kept(key, selector, attributes) {
  if (!keptElements.has(key)) keptElements.set(key, h(selector, { "data-focus": key, ...attributes }));
  return keptElements.get(key);
}

/** The first `step` items, and a button for more. */
function paged(key, items, step) {
  const shown = chosen(`${key} shown`, step);
  const left = items.length - shown;
  const onclick = () => choose(`${key} shown`, shown + 4 * step);
  return [items.slice(0, shown), left > 0 && h("button.more", { onclick }, `Show more (${count(left)} left)`)];
}

/** A column is {label, brief, cell, number, by}; with `by`, a click on its head sorts the rows by that value. */
function table(key, rows, columns, { step = 50, sort, rowClass, style = "" } = {}) {
  const [sortedBy, direction] = chosen(`${key} order`, [sort, -1]);
  const by = columns.find((column) => column.label === sortedBy)?.by;
  const [shown, more] = paged(key, by ? sortedWith(rows, by, direction) : rows, step);
  const head = ({ label, number, by }) => {
    const active = by && label === sortedBy;
    const onclick = () => choose(`${key} order`, [label, active ? -direction : -1]);
    const order = active ? (direction > 0 ? "ascending" : "descending") : null;
    return h(
      number ? "th.number" : "th",
      { "aria-sort": order },
      by ? h("button", { onclick, "data-focus": `${key} ${label}` }, label) : label,
    );
  };
  const cells = (row) =>
    columns.map(({ cell, number, brief }) => h(number ? "td.number" : "td", { "data-label": brief }, cell(row)));
  const body = shown.map((row) => h(`tr.${rowClass?.(row) ?? ""}`, cells(row)));
  return h(
    ".scroll",
    { "data-scroll": key },
    h(`table.${style}`, h("thead", h("tr", columns.map(head))), h("tbody", body)),
    more,
  );
}

/** A sorted copy, with missing values last in either direction. */
function sortedWith(rows, by, direction = -1) {
  const keyed = rows.map((row) => [by(row), row]);
  keyed.sort(([a], [b]) => (a == null) - (b == null) || direction * ((a > b) - (a < b)));
  return keyed.map(([, row]) => row);
}
