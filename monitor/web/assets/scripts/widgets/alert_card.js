// One alert in full.

/** `key` names its chart, `more` are further facts, and `history` is its agent's. */
function alertCard(alert, { key = "trend", more = [], controls, history }, ...content) {
  const back = history?.wentBack.get(alert.id);
  const title = h(
    "span.row",
    severityPill(alert),
    `${capital(KINDS[alert.kind] ?? alert.kind)}, raised ${timeText(alert.at)}`,
  );
  return card(
    { title, controls, place: alert.id },
    h("p.sentence", sentence(alert)),
    back && h("p", `Later windows show a burst: it was back to its earlier behaviour by ${timeText(back)}.`),
    h(".halves", alertFacts(alert, more), h(".stack", alert.indicators.map(beforeAndAfter), trendChart(key, alert))),
    dealings(alert),
    content,
    note("An alert says that behaviour changed. It is not evidence of abuse."),
  );
}

function alertFacts(alert, more) {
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
    [
      "Alert id",
      [h("code", alert.id), core.kind !== "case" && soft(" (", h("code", "monitor explain"), " exports its orders)")],
    ],
    ...more,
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

/** The alert's first indicator, in equal parts of the orders of its two periods, with its figure for each period. */
function trendChart(key, { evidence, trend, indicators: [moved] }) {
  if (!trend || !moved) return null;
  const period = (values, from, level, color) => [
    dots(
      values.map((_, at) => from + at + 0.5),
      values,
      { color, size: 7 },
      values.map((value) => valueText(moved, value)),
    ),
    line([from, from + values.length], [level, level], color, { hoverinfo: "skip" }),
  ];
  const { before, after } = trend;
  const traces = [...period(before, -before.length, moved.before, SLATE), ...period(after, 0, moved.after, ALARM)];
  const ticks = { tickvals: [-before.length / 2, after.length / 2], ticktext: ["before", "after"], showgrid: false };
  const layout = {
    xaxis: axis(`${plain(moved.label)},<br>in equal parts of each period's ${evidence === "messages" ? "events" : "orders"}`, ticks),
    yaxis: indicatorAxis(moved, [...before, ...after, moved.before, moved.after]),
    shapes: [rule({ x: 0, color: ALARM, dash: "solid" })],
  };
  return chart(key, 200, traces, layout);
}
