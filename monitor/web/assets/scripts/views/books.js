// The states of the market, for one instrument at a time.

const TRAIL = 20;

async function booksView() {
  if (!core.instruments.length) {
    return absent("No order books", [
      "Give ",
      h("code", "--books"),
      " to training and to the replay, or ",
      h("code", "--books-topic"),
      " to the workers, to see the market's states here.",
    ]);
  }
  const wanted = chosen("instrument", core.instruments[0]);
  const instrument = core.instruments.includes(wanted) ? wanted : core.instruments[0];
  const book = await part(`book-${core.instruments.indexOf(instrument)}`);
  const [seen, trace] = [rowsOf(book.hits), rowsOf(book.trace)];
  const total = sum(seen.map((row) => row.count));
  // Books that another model placed do not belong on this map.
  const map = seen.every((row) => row.neuron < book.map?.hits.length) ? book.map : null;
  const byNeuron = groupedBy(seen, (row) => row.neuron);
  const hits = total
    ? map?.hits.map((_, neuron) => sum(byNeuron.get(neuron)?.map((row) => row.count) ?? []))
    : map?.hits;
  const view = { instrument, map, hits, total, trace, time: total ? new TimeAxis(book.days) : null };
  return [
    booksLead(view, seen),
    wanted !== instrument &&
      caution("The instrument that you chose, ", h("bdi", wanted), ", is no longer among those listed."),
    map &&
      !total &&
      caution(
        `${ofModel() ? "" : "No book of this instrument was read here. "}The map and its counts are of training's books: ${dayList(core.books_trained_on)}.`,
      ),
    map
      ? [mapCard(view), neuronCard(view), hitsCard(view), distancesCard(view), pathCard(view)]
      : absent("No map", ["Start with the workers' ", h("code", "--model"), " to see it."]),
    total > 0 && depthCard(view),
    statesCard(view, rowsOf(book.states)),
  ];
}

function booksLead({ instrument, map, hits, total }, seen) {
  const options = core.instruments.map((name) => [name, name || "unnamed"]);
  const cut =
    core.totals.instruments > options.length &&
    ` The ${options.length} of ${count(core.totals.instruments)} instruments with the most books are here.`;
  const title = h(
    "span.row",
    h("span", "Market states", instrument && [" of ", h("bdi", instrument)]),
    options.length > 1 && dropdown("instrument", instrument, options, "Instrument"),
  );
  return lead(
    title,
    ["Each order book goes to the nearest neuron of a self-organising map, where like shapes are neighbours.", cut],
    [
      [total ? count(total) : null, "books"],
      [map && count(sum(map.hits)), "books in training"],
      [
        hits && `${hits.filter(Boolean).length} of ${hits.length}`,
        total ? "neurons visited" : "neurons visited in training",
      ],
      [
        total ? percent(sum(seen.filter((row) => row.unfamiliar).map((row) => row.count)) / total) : null,
        "unlike any in training",
      ],
    ],
  );
}

function neuronChoice({ instrument, hits }) {
  const key = `neuron ${instrument}`;
  return { selected: chosen(key, hits.indexOf(most(hits))), onchoose: (neuron) => choose(key, neuron) };
}

function mapCard(view) {
  const books = view.map.mean_books;
  const scale = chosen("book scale", "own");
  const top = most(books.flat());
  const cell = (neuron) => ({ content: bookGlyph(books[neuron], (scale === "own" ? most(books[neuron]) : top) || 1) });
  const controls = switcher("book scale", scale, [
    ["own", "Compare shapes"],
    ["shared", "Compare depths"],
  ]);
  const about = `Each cell holds its neuron's mean book${scale === "own" ? ", stretched to fill it" : `, on one scale up to ${amount(top)} units`}. Click one for its details.`;
  return card({ title: "The map", about, controls, span: 7 }, hexMap(view.map, cell, neuronChoice(view)), sideLegend());
}

function neuronCard(view) {
  const { map, hits } = view;
  const neuron = neuronChoice(view).selected;
  const samples = map.samples[neuron];
  const top = most([map.mean_books[neuron], ...samples].flat());
  const pictures = samples.map((sample, at) =>
    bookChart(`sample ${at}`, map, sample, { height: 140, top, titled: false }),
  );
  return card(
    {
      title: `Neuron ${neuron}`,
      about: `${capital(map.descriptions[neuron])}. It took ${plural(hits[neuron], view.total ? "book" : "training book")}, ${percent(hits[neuron] / sum(hits))} of all.`,
      span: 5,
    },
    h("h3", "Its mean book"),
    bookChart("mean book", map, map.mean_books[neuron], { height: 290, top, titled: true }),
    h("h3", "Sample books from training", h("span.soft.small", " on the same axes")),
    samples.length ? multiples(150, pictures) : empty("None", "No training book came to this neuron."),
  );
}

function shadedMap(view, values, unit, format) {
  const top = most(values) || 1;
  const cell = (neuron) => ({
    fraction: values[neuron] / top,
    content: svg("text.value", { y: 12 }, format(values[neuron])),
    title: `${format(values[neuron])} ${unit}`,
  });
  return [hexMap(view.map, cell, { ...neuronChoice(view), height: 380 }), rampLegend(0, format(top), unit)];
}

function hitsCard(view) {
  const about = view.total ? "How many books each neuron took." : "How many training books each neuron took.";
  return card(
    { title: view.total ? "Hits" : "Hits in training", about, span: view.total ? 4 : 6 },
    shadedMap(view, view.hits, "books", COMPACT.format),
  );
}

function distancesCard(view) {
  const content = shadedMap(view, view.map.neighbour_distances, "units of volume", COMPACT.format);
  return card(
    { title: "Distance between neighbours", about: "Dark ridges divide states that differ.", span: view.total ? 4 : 6 },
    content,
  );
}

function pathCard({ instrument, map, trace, total }) {
  if (!total) return null;
  const key = `path ${instrument}`;
  const [picture, caption] = [h("div"), h("p.soft.small")];
  const show = (last) => {
    const books = trace.slice(Math.max(0, last - TRAIL), last + 1);
    const points = books.map((book) => hexCentre(map, book.neuron));
    const step = ([x2, y2], at) =>
      svg("line.trail", { x1: points[at][0], y1: points[at][1], x2, y2, opacity: 0.1 + (0.8 * at) / points.length });
    const end = ([cx, cy], fill) => svg("circle", { cx, cy, r: 13, fill });
    const overlay = [points.slice(1).map(step), end(points[0], "#fff"), end(points.at(-1), INK)];
    picture.replaceChildren(hexMap(map, () => ({}), { overlay, height: 350 }));
    caption.textContent = `From ○ to ●: ${periodText(books[0].time, books.at(-1).time)}, ${zoneText()}`;
  };
  const value = Math.min(chosen(key, Infinity), trace.length - 1);
  const oninput = ({ target }) => {
    choices.set(key, target.valueAsNumber);
    show(target.valueAsNumber);
  };
  show(value);
  const slider = h("input", { type: "range", max: trace.length - 1, value, oninput, "aria-label": "Time" });
  return card(
    { title: "Path through the map", about: "Slide to move through time.", span: 4 },
    picture,
    slider,
    caption,
  );
}

function depthCard({ map, trace, total, time }) {
  const x = trace.map((book) => time.position(book.time));
  const hover = (book) =>
    `<b>${timeText(book.time)}</b><br>depth ${amount(book.depth)}, imbalance ${fixed(book.imbalance)}<br>neuron ${book.neuron}`;
  const text = trace.map((book) => hover(book) + (map ? `: ${plain(map.descriptions[book.neuron])}` : ""));
  const picture = (name, title, titled) => {
    const values = trace.map((book) => book[name]);
    const yaxis = axis(title, name === "depth" ? scaleFor(values) : {});
    const layout = { yaxis, margin: { l: 64, r: 8, t: 8, b: 8 } };
    return time.chart(name, 180, [dots(x, values, { color: BID, size: 3.5, opacity: 0.55 }, text)], layout, {
      titled,
    });
  };
  return card(
    {
      title: "Depth and state over time",
      about: "Depth is the volume on both sides; imbalance runs from all asks at −1 to all bids at 1.",
    },
    picture("depth", "depth, units", false),
    picture("imbalance", "imbalance", false),
    picture("neuron", "neuron", true),
    trace.length < total &&
      note(`This and the path show a random ${count(trace.length)} of the ${plural(total, "book")}.`),
  );
}

function statesCard({ map }, states) {
  const title = "Which clusters are active in which state";
  if (!states.length)
    return (
      core.totals.windows > 0 &&
      card({ title }, empty("No window met this book", "It takes orders and books of the same instrument and time."))
    );
  const byNeuron = groupedBy(states, (row) => row.neuron);
  const neurons = sortedWith([...byNeuron.keys()], (neuron) => sum(byNeuron.get(neuron).map((row) => row.count)));
  const rows = neurons.map((neuron) => ({
    neuron,
    mix: core.clusters.map((number) => byNeuron.get(neuron).find((row) => row.cluster === number)?.count ?? 0),
  }));
  const columns = [
    numberColumn("Neuron", (row) => row.neuron),
    { label: "State", cell: (row) => map?.descriptions[row.neuron] ?? MISSING },
    numberColumn("Windows", (row) => sum(row.mix)),
    { label: "Windows by cluster", cell: (row) => mixBar(row.mix) },
  ];
  const cell = (neuron) => stateCell(rows.find((row) => row.neuron === neuron));
  const about = "Windows mainly in this instrument, by the neuron of its book at their last order in it.";
  return card(
    { title, about },
    h(".halves", map && hexMap(map, cell, { height: 480 }), table("states", rows, columns, { step: 14 })),
    clusterLegend(),
  );
}

/** The neuron's windows as a bar split by cluster. */
function stateCell(row) {
  if (!row) return {};
  const widths = row.mix.map((windows) => (80 * windows) / sum(row.mix));
  const piece = (number, at) =>
    svg("rect", {
      x: -40 + sum(widths.slice(0, at)),
      y: -24,
      width: widths[at],
      height: 46,
      fill: clusterColor(number),
    });
  return {
    content: [core.clusters.map(piece), svg("text", { y: 39 }, COMPACT.format(sum(row.mix)))],
    title: plural(sum(row.mix), "window"),
  };
}
