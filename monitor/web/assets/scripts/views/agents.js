// Every agent in one table.

function agentsView() {
  if (!core.agents.length) return noWindows();
  const judged = !ofModel();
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
    ...Object.entries(STATUSES).map(([name, label]) => [name, `${capital(label)} ${count(covered(name)) ?? "?"}`]),
  ];
  return [
    lead(
      plural(core.totals.agents, "agent"),
      `${periodSentence()}Click a column's head to sort by it, or an agent to open it.`,
    ),
    card(
      { title: "Agents", controls: judged && switcher("status", status, options) },
      agents.length
        ? table("agents", agents, columns, { step: 100 })
        : empty(`No agent listed here is ${STATUSES[status]}`, "Choose All to see the others."),
      judged && !core.knows_quiet && note(QUIET_UNKNOWN),
      clusterLegend(),
      agentsCutNote(),
    ),
  ];
}
