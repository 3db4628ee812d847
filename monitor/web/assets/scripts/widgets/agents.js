// Agents' names, links and table columns.

const STATUSES = { watched: "watched", warming_up: "warming up", too_quiet: "too quiet" };
const QUIET_UNKNOWN = "Agents without a window are not counted, as the workers' state topic has not been read.";

const agentAddress = (name, alert) =>
  `#agent/${encodeURIComponent(name)}${alert ? `/${encodeURIComponent(alert.id)}` : ""}`;
const agentName = (name) => h("bdi.agent", { title: name }, short(name));
const agentLink = (name) =>
  core.agentNamed.has(name) ? h("a", { href: agentAddress(name) }, agentName(name)) : agentName(name);
const statusPill = (status) => status && h(`span.pill.${status}`, STATUSES[status]);
/** Workers, and warm starts of earlier releases, give only an agent's total since it was first seen. */
const ordersLabel = () => (core.orders_of_period ? "orders" : "orders ever");
/** Null where it is unknown. */
const covered = (status) => (status === "too_quiet" && !core.knows_quiet ? null : (core.coverage[status] ?? 0));
const passiveRatio = (agent) => agent.passive_ratio;

/** Drift as a bar, with the alert threshold as a tick at two thirds. */
const driftMeter = (drift) => meter((drift ?? 0) / 1.5, 1 / 1.5);

function alertCount({ alerts }) {
  const announced = alerts.filter((alert) => !alert.muted);
  return announced.length ? h(`span.pill.${announced[0].severity}`, announced.length) : soft(MISSING);
}

const numberColumn = (label, by, format = (value) => count(value) ?? MISSING) => ({
  label,
  by,
  number: true,
  cell: (row) => format(by(row)),
});

const AGENT_COLUMNS = {
  agent: { label: "Agent", by: (agent) => agent.agent, cell: (agent) => agentLink(agent.agent) },
  status: { label: "Status", by: (agent) => agent.status, cell: (agent) => statusPill(agent.status) },
  alerts: { label: "Alerts", by: (agent) => agent.alerts.length, cell: alertCount, number: true },
  drift: numberColumn("Latest drift", (agent) => agent.drift, fixed),
  meter: { label: "", cell: (agent) => agent.drift != null && driftMeter(agent.drift) },
  peak: numberColumn("Peak", (agent) => agent.peak, fixed),
  cluster: { label: "Latest cluster", by: (agent) => agent.cluster, cell: (agent) => clusterLabel(agent.cluster) },
  mix: { label: "Windows by cluster", cell: (agent) => mixBar(agent.mix) },
  last: {
    label: "Latest window",
    by: (agent) => agent.last,
    cell: (agent) => h("span.tight", agent.last ? timeText(agent.last) : MISSING),
  },
  windows: numberColumn("Windows", (agent) => agent.windows),
  get orders() {
    return numberColumn(capital(ordersLabel()), (agent) => agent.orders);
  },
  passive: numberColumn("Passive fills an order", passiveRatio, amount),
};

const agentColumns = (...names) => names.map((name) => AGENT_COLUMNS[name]);

function agentsCutNote() {
  const cut = core.totals.agents > core.agents.length;
  return (
    cut &&
    note(
      `Of ${count(core.totals.agents)} agents, this page lists ${count(core.agents.length)}: those with alerts or notices, then the busiest.`,
    )
  );
}
