// Order-to-trade ratios, a row for each agent, instrument and day.

const RATIO_ABOUT = "Ratio is (new + 2 × amendments + cancellations) ÷ fills − 1, for each instrument and day.";

const ratioText = (value) => (value == null ? soft("no fill") : amount(value));
const ratioHeight = (row) => (row.new + 2 * row.amends + row.cancels) / Math.max(row.fills, 1);

function dateText(iso) {
  const [year, month, day] = iso.split("-").map(Number);
  return `${day} ${MONTHS[month - 1]} ${year}`;
}

const ratioColumns = () => [
  { label: "Day", by: (row) => row.day, cell: (row) => h("span.tight", dateText(row.day)) },
  { label: "Instrument", by: (row) => row.instrument, cell: (row) => h("bdi", row.instrument || MISSING) },
  { label: "Ratio", by: ratioHeight, number: true, cell: (row) => ratioText(row.order_to_trade) },
  numberColumn("By volume", (row) => row.order_to_trade_by_volume, ratioText),
  numberColumn("New", (row) => row.new),
  numberColumn("Amendments", (row) => row.amends),
  numberColumn("Cancellations", (row) => row.cancels),
  numberColumn("Rejects", (row) => row.rejects),
  numberColumn("Fills", (row) => row.fills),
];

function highestRatiosCard() {
  const groups = groupedBy(rowsOf(core.ratios), (row) => (row.fills ? "With fills" : "Without a fill"));
  if (!groups.size) return null;
  const names = [...groups.keys()].sort();
  const name = names.find((each) => each === chosen("ratio rows")) ?? names[0];
  const rows = groups.get(name);
  learnNames(rows.map((row) => row.agent));
  const options = names.map((each) => [each, each]);
  return card(
    { title: "Highest order-to-trade ratios", about: RATIO_ABOUT, controls: switcher("ratio rows", name, options) },
    table("ratios", rows, [AGENT_COLUMNS.agent, ...ratioColumns()], { step: 8, sort: "Ratio" }),
    rows.length === core.listed_ratios &&
      note(`These are the ${count(rows.length)} highest. An agent's page has its others.`),
  );
}

async function agentRatiosCard({ agent, shard }) {
  const rows = rowsOf((await part(`agents-${shard}`)).ratios).filter((row) => row.agent === agent);
  const cut = core.ratios_cut && note("This page holds only the highest ratios, and those of the latest days.");
  if (!rows.length) return cut;
  return card(
    { title: "Order-to-trade ratios", about: RATIO_ABOUT },
    table("agent ratios", rows, ratioColumns(), { step: 10, sort: "Day" }),
    cut,
  );
}
