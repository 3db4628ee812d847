// Every agent in one table.

function agentsView() {
  if (!core.agents.length) return noWindows();
  const judged = core.kind !== "model";
  const columns = agentColumns(
    "agent",
    ...(judged ? ["status", "alerts", "drift", "meter", "peak"] : []),
    "cluster",
    "mix",
    "last",
    "windows",
    "orders",
    "passive",
  );
  const status = chosen("status", "all");
  const agents = core.agents.filter((agent) => status === "all" || agent.status === status);
  const options = [
    ["all", "All"],
    ...Object.entries(STATUSES).map(([name, label]) => [name, `${capital(label)} ${count(core.coverage[name] ?? 0)}`]),
  ];
  return [
    lead(
      plural(core.totals.agents, "agent"),
      `Click a column's head to sort by it, or an agent to open it. Times are ${zoneText()}.`,
    ),
    card(
      { title: "Agents", controls: judged && switcher("status", status, options) },
      table("agents", agents, columns, { step: 100 }),
      clusterLegend(),
      agentsCutNote(),
    ),
  ];
}
