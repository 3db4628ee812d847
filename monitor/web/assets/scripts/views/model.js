// How the model was trained, and how well it does on days that it did not learn from.

const RATED_AGENTS = 40;

async function modelView() {
  const model = await part("model");
  if (!model)
    return absent("No model here", [
      "Start with the workers' ",
      h("code", "--model"),
      " to see it, its clusters' names and its maps.",
    ]);
  const { record, evaluation } = model;
  const scored = scoredBy(model);
  const [scores, baseline] = scoresOf(scored);
  const rate = (found) => (found?.mean_over_agents == null ? null : tenths(found.mean_over_agents));
  const about = model.encoder
    ? `A triplet fails when a window is no nearer to another of its own agent than to one of another agent. Guessing fails 50%. Rates are means over agents, on ${scored.period}.`
    : "It was trained on books alone, so it has maps, and no encoder or clusters.";
  const books = evaluation?.books;
  return [
    lead(`Model ${core.model_id}`, about, [
      [rate(scores), `triplets failed in ${scored.name}`],
      [rate(baseline), "by plain indicators"],
      [record.clusters?.count, "clusters"],
      [model.maps || null, model.maps === 1 ? "book map" : "book maps"],
    ]),
    core.kind !== "model" &&
      note(
        `${evaluation ? "Unless it names the evaluated days, each figure" : "Every figure"} here is of the model's training, and not of this run.`,
      ),
    trainedOnCard(model),
    model.encoder && [
      lossCard(record),
      failureCard(scored),
      evaluation?.failure_rate && linkingCard(evaluation),
      elbowCard(record),
      calibrationCard(model.calibration, record),
      model.advice && note(`${capital(model.advice)}.`),
    ],
    books && mapFitCard("evaluated", books.instruments, books.days.scored),
    record.books && mapFitCard("training", record.books.maps.instruments, record.books.days),
  ];
}

/** An evaluation's own scores where it has any, and else those of training's validation. */
function scoredBy({ record: { validation, days }, evaluation }) {
  if (evaluation?.failure_rate)
    return {
      ...evaluation.failure_rate,
      name: "this evaluation",
      period: `the evaluated days (${dayList(evaluation.days.scored)})`,
    };
  const held = `${(validation?.part_of_day ?? days?.cut) ? "the end of " : ""}${dayList(validation?.days ?? days?.validation)}`;
  return { ...validation, name: "validation", period: `training's validation days (${held})` };
}

/** The model's come first and the baseline's last. Other models' lie between. */
const scoresOf = ({ encoders }) => [encoders?.[0], encoders?.at(-1)];

function trainedOnCard({ record, encoder }) {
  const files = Object.values(record.files ?? {}).flat();
  const training = record.encoder;
  const pairs = [
    ["Files", files.slice(0, 6).join(", ") + (files.length > 6 ? ` and ${count(files.length - 6)} more` : "")],
    [
      "Encoder's days",
      training && [dayList(record.days.train), training.kept && "; it was kept from an earlier model"],
    ],
    ["Validation days", dayList(record.validation?.days ?? record.days?.validation)],
    ["Clusters' days", dayList(record.days?.clusters)],
    [
      "Orders read",
      record.input &&
        `${count(record.input.orders)} of ${plural(record.input.agents, "agent")}, ${periodText(Date.parse(record.input.first_time), Date.parse(record.input.last_time))}`,
    ],
    [
      "Encoder learned from",
      training && `${plural(training.windows, "window")} of ${plural(training.agents.length, "agent")}`,
    ],
    ["Books", record.books && `${count(record.books.input.used)}, on ${dayList(record.books.days)}`],
    ["Encoder", encoder && `${encoder.kind}, from ${core.window_length} orders to ${encoder.dimensions} dimensions`],
    ["Optional columns", encoder && (encoder.columns.join(", ") || "none")],
    ["Horizon", training && `${training.horizon}, ${training.horizon_picked ? "picked from the data" : "as set"}`],
    [
      "Training",
      training && `${plural(training.steps, "step")} in ${amount(training.seconds)} s on ${training.device}`,
    ],
    ["Time zone", core.time_zone],
  ];
  return card({ title: "What it was trained on", span: encoder ? 5 : 12 }, facts(pairs));
}

function lossCard({ encoder: training, days }) {
  if (!training) return null;
  const column = (name) => training.curve.map((point) => point[name]);
  const curve = (name, label, color, more) =>
    line(column("step"), column(name), color, { name: label, mode: "lines+markers", marker: { size: 4 }, ...more });
  const xaxis = axis("training step");
  const losses = [curve("train_loss", "training", "#a9b4c4"), curve("validation_loss", "validation", INK)];
  const failures = [curve("validation_failure", "validation", INK)];
  const margin = { l: 8, r: 8, t: 28, b: 8 };
  const pictures = h(
    ".halves",
    chart("loss", 260, losses, {
      xaxis,
      margin,
      yaxis: axis("loss", { rangemode: "tozero", hoverformat: ".3f" }),
      showlegend: true,
    }),
    chart("failures", 260, failures, {
      xaxis: { ...xaxis },
      margin,
      yaxis: axis("triplets failed", { rangemode: "tozero", tickformat: ".1~%" }),
      showlegend: true,
    }),
  );
  return card(
    {
      title: "Loss curves",
      span: 7,
      about: `Of the ${training.kept ? "kept encoder's earlier" : "encoder's"} training, on ${dayList(days.train)}.`,
    },
    pictures,
  );
}

const LINKED_PARTS = { all: "All", short: "Under 200 orders", unseen_agents: "Of agents not trained on" };
const LINKED_SHARES = {
  first: "Found first",
  among_five: "Among five",
  likely: "Found and likely",
  strangers_likely: "Strangers called likely",
  by_mean_embedding: "First by mean embedding alone",
};

function linkingCard({ linking, days }) {
  const title = "Finding look-alikes";
  if (!linking) return card({ title }, empty("Not measured", "Too few agents have orders enough for two parts."));
  const columns = [
    { label: "Parts", cell: (row) => LINKED_PARTS[row.parts] },
    numberColumn("Number", (row) => row.count),
    ...Object.entries(LINKED_SHARES).map(([name, label]) => numberColumn(label, (row) => row[name], tenths)),
  ];
  const about = `On the evaluated days (${dayList(days.scored)}), each of ${plural(linking.agents, "agent")} was cut ${linking.cuts} times into two parts, and each part looked for the other. A stranger is a part whose other was taken away.`;
  return card({ title, about }, table("linking", linking.rows, columns));
}

function failureCard(scored) {
  const title = "Failure rate per agent";
  const [scores, baseline] = scoresOf(scored);
  if (!scores?.agents.length) return card({ title }, empty("Not measured", `There is no triplet on ${scored.period}.`));
  const rated = sortedWith(
    sortedWith(scores.agents, (row) => row.anchors).slice(0, narrow() ? BARS_ON_A_PHONE : RATED_AGENTS),
    (row) => row.rate,
    1,
  );
  learnNames(rated.map((row) => row.agent));
  const plainRates = new Map(baseline.agents.map((row) => [row.agent, row.rate]));
  const hovertext = rated.map(
    (row) =>
      `<b>${plain(short(row.agent))}</b><br>${percent(row.rate)}, over ${plural(row.anchors, "window")}<br>plain indicators: ${percent(plainRates.get(row.agent))}`,
  );
  const traces = [
    {
      type: "bar",
      name: "this model",
      y: rated.map((row) => row.rate),
      hovertext,
      hoverinfo: "text",
      marker: { color: SLATE },
    },
    {
      ...dots(
        undefined,
        rated.map((row) => plainRates.get(row.agent)),
        { color: INK, symbol: "x-thin-open", size: 7 },
        hovertext,
      ),
      name: "plain indicators",
    },
  ];
  const layout = {
    xaxis: agentAxis(rated, "agent"),
    yaxis: axis("triplets failed", { tickformat: ".1~%" }),
    showlegend: true,
  };
  const interval = scores.interval?.[0] != null ? ` (interval ${scores.interval.map(tenths).join(" to ")})` : "";
  const about = `On ${scored.period}. A low rate is a distinctive agent. The mean over agents is ${tenths(scores.mean_over_agents)}${interval}, and ${tenths(scores.overall)} of all triplets fail.`;
  const cut =
    scores.agents.length > rated.length &&
    note(`The ${rated.length} busiest of ${plural(scores.agents.length, "agent")}.`);
  return card({ title, about }, chart("failure rates", 290, traces, layout), cut);
}

function elbowCard({ clusters, days }) {
  if (!clusters) return null;
  const curve = line(
    clusters.curve.map((point) => point.k),
    clusters.curve.map((point) => point.unexplained),
    INK,
    { mode: "lines+markers", name: "" },
  );
  const layout = {
    xaxis: axis("clusters, k", { dtick: Math.ceil(clusters.curve.length / 16) }),
    yaxis: axis("variance left unexplained", { tickformat: ".0%", rangemode: "tozero" }),
    shapes: [rule({ x: clusters.count, color: ALARM, label: ` k = ${clusters.count}` })],
  };
  const about = `The number of clusters was chosen by ${clusters.chosen_by}, on ${dayList(days.clusters)}. Past the elbow, at ${clusters.elbow}, more clusters explain little.`;
  return card({ title: "Elbow curve", about, span: 6 }, chart("elbow", 270, [curve], layout));
}

function calibrationCard({ thresholds, rates, held_out_rates, held_out_windows, budget, threshold, rate }, { days }) {
  const counted = held_out_rates.map((rate) => rate || null);
  const traces = [
    line(thresholds, rates, INK, { name: "expected" }),
    { type: "scatter", mode: "markers", name: "counted", x: thresholds, y: counted, marker: { color: SLATE, size: 5 } },
    {
      type: "scatter",
      mode: "markers",
      name: "in use",
      x: [threshold],
      y: [rate],
      marker: { color: ALARM, size: 11 },
    },
  ];
  const layout = {
    xaxis: axis("threshold: the evidence at drift 1, in nats", {
      type: "log",
      dtick: "D2",
      hoverformat: ".3~r",
      tickformat: "~r",
      minorloglabels: "complete",
    }),
    yaxis: axis("alerts per 1,000 windows", {
      type: "log",
      dtick: 1,
      hoverformat: ".3~r",
      tickformat: "~r",
      range: [Math.log10(Math.min(budget, rate)) - 1.5, Math.log10(budget) + 1.5],
    }),
    shapes: [rule({ y: budget, color: ALARM, label: "budget" })],
    showlegend: true,
  };
  const about = `Expect ${amount(rate)} alerts per 1,000 windows; the budget is ${amount(budget)}. Dots are counted on ${plural(held_out_windows, "window")} that were held out in training (${dayList(days.clusters)}).`;
  return card({ title: "Alert calibration", about, span: 6 }, chart("calibration", 270, traces, layout));
}

function mapFitCard(which, instruments, days) {
  const rows = Object.entries(instruments).map(([name, scores]) => ({ name, ...scores }));
  const columns = [
    { label: "Instrument", by: (row) => row.name, cell: (row) => h("bdi", row.name || "unnamed") },
    numberColumn("Books", (row) => row.books),
    numberColumn("Unexplained variance", (row) => row.unexplained_variance, fixed),
    numberColumn("Topographic error", (row) => row.topographic_error, fixed),
    numberColumn("Neurons used", (row) => row.neurons_used),
  ];
  return card(
    { title: `Book maps on the ${which} days`, about: `How they fit the books of ${dayList(days)}; lower is better.` },
    table(`maps ${which}`, rows, columns, { step: 10, sort: "Books" }),
  );
}
