// Alerts in a list, on a chart, and as CSV. `core.alerts` comes sorted: the most severe first, then by priority.

const SEVERITIES = ["high", "medium", "low"];
const KINDS = { change: "sudden change", drift: "slow drift", return: "return to earlier behaviour" };
const MARKS = {
  high: { symbol: "diamond", size: 12, color: INK, line: { color: "#fff", width: 1.5 } },
  medium: { symbol: "diamond", size: 10, color: "#fff", line: { color: INK, width: 1.8 } },
  low: { symbol: "circle", size: 7, color: "#fff", line: { color: INK, width: 1.3 } },
};

const severityPill = ({ severity, muted }) =>
  muted ? h("span.pill", "muted") : h(`span.pill.${severity}`, capital(severity));
const sentence = (alert) => alert.summary.replaceAll(alert.agent, () => short(alert.agent));
const markLegend = () => h("span.push.tight", "Alerts: ◆ high  ◇ medium  ○ low");

function alertItem(alert) {
  const others = (core.agentNamed.get(alert.agent)?.alerts.length ?? 1) - 1;
  const about = [
    timeText(alert.at),
    alert.kind !== "change" && KINDS[alert.kind],
    others > 0 && plural(others, "other alert"),
  ];
  const text = [
    h(
      ".row",
      severityPill(alert),
      h("span.agent", "Agent ", agentName(alert.agent)),
      h("span.soft.small", about.filter(Boolean).join(" · ")),
    ),
    h("p", sentence(alert)),
    hasClusters(alert) && alert.cluster_before !== alert.cluster_after && h("p.soft", clusterMove(alert)),
  ];
  const address = agentAddress(alert.agent, alert);
  const item = h(
    alert.fresh ? "a.alert.fresh" : "a.alert",
    { href: address, "data-place": address },
    h(".words", text),
    thumbnail(alert),
  );
  alert.fresh = false;
  return item;
}

const thumbnail = ({ trend, indicators: [moved] }) =>
  moved && h(".spark", trend && sparkline(trend), moved.label, h("b", moveText(moved)));

const hasClusters = (alert) => alert.cluster_before != null && alert.cluster_after != null;

function clusterMove(alert) {
  const [before, after] = ["before", "after"].map((when) =>
    clusterLabel(alert[`cluster_number_${when}`], alert[`cluster_${when}`]),
  );
  return alert.cluster_number_before === alert.cluster_number_after ? ["stayed in ", after] : [before, " → ", after];
}

/** Alerts that many agents raised together, folded into one entry. */
function eventItem(alerts) {
  const onsets = alerts.map((alert) => alert.since);
  const key = `event ${least(onsets)}`;
  const agents = new Set(alerts.map((alert) => alert.agent));
  const [shown, more] = paged(key, alerts, 20);
  const head = h(
    "summary.alert.words",
    h(
      ".row",
      severityPill(alerts[0]),
      h("b", "Market-wide event"),
      h("span.soft.small", periodText(least(onsets), most(onsets))),
    ),
    h("p", `${count(agents.size)} agents changed together, which points to the market more than to any one of them.`),
    h("a.small", `Show or hide its ${plural(alerts.length, "alert")}`),
  );
  const ontoggle = (event) => choices.set(key, event.target.open);
  return h("details", { open: chosen(key) ? "" : null, ontoggle }, head, shown.map(alertItem), more);
}

function alertList(alerts) {
  const entries = [...groupedBy(alerts, (alert) => alert.event ?? alert).values()];
  const [shown, more] = paged("alerts", entries, narrow() ? 8 : 40);
  const item = (group) => (group.length > 1 ? eventItem(group) : alertItem(group[0]));
  return h(".alerts.scroll", { "data-scroll": "alerts" }, shown.map(item), more);
}

/** A trace for each severity; a point's `customdata` is the address of its alert. */
function alertMarks(alerts, x, y) {
  const wrapped = (text) =>
    text
      .match(/.{1,60}(\s|$)|.{1,60}/gs)
      ?.map(plain)
      .join("<br>");
  const hover = (alert) => `<b>${capital(alert.severity)} · ${timeText(alert.at)}</b><br>${wrapped(sentence(alert))}`;
  return [...SEVERITIES].reverse().map((severity) => {
    const own = alerts.filter((alert) => alert.severity === severity && !alert.muted);
    const customdata = own.map((alert) => agentAddress(alert.agent, alert));
    return { ...dots(own.map(x), own.map(y), MARKS[severity], own.map(hover)), customdata, cliponaxis: false };
  });
}

function followPoint({ points: [point] }) {
  if (point.customdata) location.hash = point.customdata;
}

function exportButton(alerts) {
  const onclick = () => saveCsv("alerts.csv", [core.alert_fields, ...alerts.map(alertCells)]);
  return h("button", { onclick, title: `Save these ${plural(alerts.length, "alert")}` }, "Export CSV");
}

function alertCells(alert) {
  const move = ({ label, unit, before, after }) => `${label} ${before} to ${after} ${unit}`.trim();
  const moves = (rows) =>
    rows?.map(({ name, before, after }) => `${name ?? "all others"} ${before ?? "?"} to ${after ?? "?"}`);
  const flat = {
    ...alert,
    indicators: alert.indicators.map(move).join("; "),
    instruments: alert.instruments.join("; "),
    gathered: moves(alert.gathered?.map((each) => ({ ...each, name: `${each.on} ${each.name}` })))?.join("; "),
    by_instrument: moves(alert.by_instrument)?.join("; "),
    by_counterparty: moves(alert.by_counterparty)?.join("; "),
  };
  return core.alert_fields.map((name) => flat[name]);
}
