// One agent: its alerts, its behaviour through time, and who is like it.

async function agentView(name, alertId) {
  const agent = core.agentNamed.get(name);
  if (!agent)
    return [absent("No such agent here", ["This page holds nothing on ", h("bdi", name), "."]), agentsCutNote()];
  const shard = await part(`agents-${agent.shard}`);
  const { agent: found, ...columns } = rowsOf(shard.windows).find((row) => row.agent === name) ?? {};
  const alert = agent.alerts.find(({ id }) => id === alertId) ?? agent.alerts[0];
  if (found == null) {
    const why = `It did not finish a window of ${core.window_length} orders in this period.`;
    return [agentLead(agent), alert && alertCards(agent, alert), absent("No window here", why)];
  }
  const windows = windowsOf(columns);
  const clusters = core.clusters.filter((_, at) => agent.mix[at]);
  const history = { agent, alert, windows, clusters, time: new TimeAxis(daysAround(windows, agent.alerts)) };
  const sampled = `Charts show a sample of ${count(windows.length)} of this agent's ${plural(agent.windows, "window")}, closer together around alerts.`;
  return [
    agentLead(agent),
    alert && alertCards(agent, alert),
    windows.length < agent.windows && note(sampled),
    core.kind !== "model" && driftHistoryCard(history),
    dayMapCard(history),
    routineCard(history),
    indicatorHistoryCard(history),
    clusterIndicatorsCard(history),
    lookAlikesCard(
      agent,
      rowsOf(shard.look_alikes).filter((row) => row.agent === name),
    ),
  ];
}

/** `start` and `number` come as steps from the window before. */
function windowsOf(columns) {
  let [start, number] = [0, 0];
  return rowsOf(columns).map((step) => ({
    ...step,
    number: (number += step.number),
    start: (start += step.start),
    end: start + step.duration,
  }));
}

/** The market's days from the agent's first window to its last. */
function daysAround(windows, alerts) {
  const first = least([...windows.map((window) => window.start), ...alerts.map((alert) => alert.since)]);
  const last = most([...windows.map((window) => window.end), ...alerts.map((alert) => alert.at)]);
  return core.days.filter(([from, to]) => to >= first && from <= last);
}

function agentLead(agent) {
  const seen = agent.last && ` Latest window: ${timeText(agent.last)}, ${zoneText()}, in `;
  return lead(
    ["Agent ", h("bdi", agent.agent)],
    [statusPill(agent.status), seen, agent.last && clusterLabel(agent.cluster)],
    [
      [core.kind === "model" ? null : count(agent.alerts.length), agent.alerts.length === 1 ? "alert" : "alerts"],
      [agent.drift == null ? null : fixed(agent.drift), "latest drift"],
      [count(agent.windows), "windows"],
      [count(agent.orders), "orders"],
      [agent.passive_ratio ? amount(agent.passive_ratio) : null, "passive fills an order"],
    ],
  );
}

function alertCards(agent, alert) {
  const several = agent.alerts.length > 1;
  const title = h(
    "span.row",
    severityPill(alert),
    `${capital(KINDS[alert.kind] ?? alert.kind)}, raised ${timeText(alert.at)}`,
  );
  const body = h(".halves", alertFacts(alert), h(".stack", alert.indicators.map(beforeAndAfter), trendChart(alert)));
  const caveat = note("An alert says that behaviour changed. It is not evidence of abuse.");
  const details = card(
    { title, span: several ? 8 : 12, controls: !several && exportButton(agent.alerts) },
    h("p.sentence", sentence(alert)),
    body,
    caveat,
  );
  return [details, several && alertChooser(agent, alert)];
}

function alertFacts(alert) {
  const neurons =
    alert.neuron != null && ` (book neuron ${alert.neuron_before ?? MISSING} before, ${alert.neuron} now)`;
  const market = alert.market_changed != null && [
    alert.market_changed ? "changed at the same time" : "did not change",
    neurons,
  ];
  // Only days on which others traded count: a gap in the feed is nobody's silence.
  const lastOrder = alert.since - (alert.dormant_days ?? 0) * 24 * 60 * MINUTE;
  const silence = core.days.filter(([from, to]) => from > lastOrder + 3 * 60 * MINUTE && to < alert.since).length;
  return facts([
    ["After", `${periodText(alert.since, alert.at)}, ${zoneText()}`],
    ["Before", alert.before && periodText(...alert.before)],
    ["Value traded after", alert.value != null && amount(alert.value)],
    ["Cluster", hasClusters(alert) && clusterMove(alert)],
    ["Evidence", `${fixed(alert.score)} times the threshold${alert.evidence ? ` (${alert.evidence})` : ""}`],
    ["Silent before", silence > 0 && plural(silence, "market day")],
    ["Instruments", alert.instruments.filter(Boolean).join(", ")],
    ["The market", market],
    ["Together with", alert.event != null && "many other agents: a market-wide event"],
    ["Now resembles", alert.resembles != null && agentLink(alert.resembles)],
    ["Alert id", [h("code", alert.id), soft(" (", h("code", "monitor explain"), " exports its orders)")]],
  ]);
}

function beforeAndAfter(moved) {
  const { before, after } = moved;
  const top = isShare(moved) ? 1 : Math.max(Math.abs(before), Math.abs(after)) || 1;
  const bar = (when, value) => [
    soft(when),
    h(`.${when}`, meter(Math.abs(value) / top)),
    h("b", valueText(moved, value)),
  ];
  return h("div", indicatorTitle(moved), h(".pair", bar("before", before), bar("after", after)));
}

function alertChooser(agent, current) {
  const columns = [
    { label: "Raised", cell: (alert) => h("a.tight", { href: agentAddress(agent.agent, alert) }, timeText(alert.at)) },
    { label: "Severity", cell: severityPill },
    { label: "Moved most", cell: (alert) => alert.indicators[0]?.label ?? MISSING },
  ];
  const rowClass = (alert) => (alert === current ? "chosen" : "");
  const list = table(
    "agent alerts",
    sortedWith(agent.alerts, (alert) => alert.at),
    columns,
    { step: 8, rowClass },
  );
  return card(
    { title: `This agent's ${count(agent.alerts.length)} alerts`, span: 4, controls: exportButton(agent.alerts) },
    list,
  );
}

function lookAlikesCard(agent, lookAlikes) {
  const rows = lookAlikes.map(({ look_alike, distance }) => ({ ...core.agentNamed.get(look_alike), distance }));
  const distance = numberColumn("Distance", (row) => row.distance, fixed);
  const columns = [AGENT_COLUMNS.agent, distance, ...agentColumns("mix", "cluster", "windows")];
  const about =
    "The agents whose mean embedding is nearest to this one's, which heads the table. The median agent is at a distance of 1.";
  const content = rows.length
    ? table("look-alikes", [agent, ...rows], columns)
    : empty("Nobody to compare with", "No other agent has a window.");
  return card({ title: "Look-alikes", about }, content);
}
