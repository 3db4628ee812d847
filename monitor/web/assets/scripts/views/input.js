// What was read, what was left out and why, and who can be judged.

const FATES = {
  used: ["Used", "aggressive fills, merged into orders, and any other order events"],
  passive: ["Passive", "the resting side of a trade: counted, but in no window"],
  duplicates: ["Duplicates", "the same trade again"],
  skipped: ["Skipped", "left out by a rule"],
  rejected: ["Rejected", "could not be read"],
};
const COVERAGE = {
  watched: "have enough history, so a change would raise an alert",
  warming_up: "have 50 orders, but too few yet that this model can judge",
  too_quiet: "have not yet placed 50 orders",
};

async function inputView() {
  const { summary, rejected, examples } = await part("input");
  const inputs = Object.entries(summary?.inputs ?? {});
  const { windows, unfamiliar_windows } = core.totals;
  return [
    lead("What was read", periodSentence() || "Nothing yet.", [
      [core.days.length ? count(core.days.length) : null, "days with windows"],
      [count(summary?.orders), "orders"],
      [count(windows), "windows"],
      [windows ? percent(unfamiliar_windows / windows) : null, "unlike any in training"],
    ]),
    resultNotes(),
    stack(
      7,
      inputs.length ? inputs.map(accountCard) : topicsCard(rejected),
      rejectedCard(rowsOf(examples)),
      summary && lateCard(summary),
    ),
    core.has_behavior && stack(5, coverageCard()),
  ];
}

function accountCard([kind, counts]) {
  const reasons = { skipped: counts.skipped_by_rule, rejected: counts.rejected_by_reason };
  const fates = Object.keys(FATES).filter((fate) => kind === "fills" || !["passive", "duplicates"].includes(fate));
  const rows = fates.flatMap((fate) => [
    {
      name: h("b", FATES[fate][0]),
      why: kind === "fills" || fate !== "used" ? FATES[fate][1] : "",
      rows: counts[fate],
    },
    ...Object.entries(reasons[fate] ?? {}).map(([reason, rows]) => ({ why: `↳ ${words(reason)}`, rows })),
  ]);
  const columns = [
    { label: "Outcome", cell: (row) => row.name },
    { label: "", cell: (row) => soft(row.why) },
    { label: "Rows", number: true, cell: (row) => count(row.rows) },
    { label: "", cell: (row) => meter(row.rows / (counts.rows || 1)) },
  ];
  const period = counts.first_time && periodText(Date.parse(counts.first_time), Date.parse(counts.last_time));
  return card(
    { title: `${capital(kind)}: ${plural(counts.rows, "row")}`, about: period },
    table(`input ${kind}`, rows, columns),
  );
}

function topicsCard(rejected) {
  const rows = Object.entries(rejected);
  const columns = [
    { label: "Reason", cell: ([reason]) => words(reason) },
    numberColumn("Messages", ([, messages]) => messages),
  ];
  const about =
    "The output topics carry windows and rejected input. Counts of what was read and skipped are in each worker's /metrics.";
  return card(
    { title: "Rejected input", about },
    rows.length ? table("rejected", rows, columns, { sort: "Messages" }) : empty("Nothing was rejected"),
  );
}

function rejectedCard(examples) {
  const columns = [
    { label: "Reason", cell: (row) => words(row.reason) },
    { label: "Where", cell: (row) => h("code", row.where) },
    { label: "Why", cell: (row) => h("span.wrapped", row.why) },
  ];
  const about = "A few of each reason. All of them, as they came, are in rejected.jsonl or the rejected topic.";
  return (
    examples.length > 0 &&
    card({ title: "Examples of rejected input", about }, table("examples", inTurns(examples), columns, { step: 15 }))
  );
}

/** Each reason's first example, then each one's second, and so on. */
function inTurns(examples) {
  const groups = groupedBy(examples, (row) => row.reason);
  return sortedWith(examples, (row) => groups.get(row.reason).indexOf(row), 1);
}

function lateCard({ late, after_flush }) {
  const pairs = [
    [
      "Late",
      late > 0 && `${plural(late, "fill")} came after a later one of the same agent, and counted in arrival order.`,
    ],
    [
      "After a flush",
      after_flush > 0 && `${plural(after_flush, "fill")} came after the order was closed, and began a new one.`,
    ],
  ];
  return (late > 0 || after_flush > 0) && card({ title: "Out of order" }, facts(pairs));
}

function coverageCard() {
  const statuses = Object.keys(COVERAGE).filter((status) => covered(status) != null);
  const show = (status) => () => choices.set("status", status);
  const columns = [
    { label: "Status", cell: (status) => h("a", { href: "#agents", onclick: show(status) }, statusPill(status)) },
    { label: "Agents", number: true, cell: (status) => h("b", count(core.coverage[status] ?? 0)) },
    { label: "", cell: (status) => soft(COVERAGE[status]) },
  ];
  const unjudged = core.agents.filter((agent) => agent.status && agent.status !== "watched");
  return card(
    { title: "Who is watched", about: "No alert means little for an agent that cannot be judged yet." },
    table("coverage", statuses, columns),
    !core.knows_quiet && note(QUIET_UNKNOWN),
    unjudged.length > 0 && [
      h("h3", "Not judged yet"),
      table("unjudged", unjudged, agentColumns("agent", "status", "windows", "orders"), { step: 12 }),
    ],
  );
}
