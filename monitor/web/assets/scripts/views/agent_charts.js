// The charts of one agent. Each takes its history: {agent, alert, windows, clusters, time}.

const windowText = (window) => `${periodText(window.start, window.end)}<br>${clusterText(window.cluster)}`;

function windowDots(windows, x, y, detail = () => "", size = windows.length > 600 ? 4.5 : 6.5) {
  const marker = { color: windows.map((window) => clusterColor(window.cluster)), size };
  return dots(
    windows.map(x),
    windows.map(y),
    marker,
    windows.map((window) => detail(window) + windowText(window)),
  );
}

/** From each alert's onset to when it was raised; the chosen one stands out. */
function onsetBands({ agent, alert: current, time }) {
  const shaded = (alert) => band(time.position(alert.since), time.position(alert.at), alert === current ? 0.16 : 0.06);
  if (!current) return [];
  const before = current.before && { ...band(...current.before.map((at) => time.position(at)), 0.2), fillcolor: SLATE };
  const onset = rule({ x: time.position(current.since), color: ALARM, dash: "solid" });
  return [before, ...agent.alerts.slice(0, 40).map(shaded), onset].filter(Boolean);
}

function driftHistoryCard(history) {
  const { agent, alert, windows, clusters, time, linked = true } = history;
  const title = "Drift against its threshold";
  const judged = windows.filter((window) => window.drift != null);
  if (!judged.length)
    return card({ title }, empty("Not judged yet", "This agent has too little history to be compared with."));
  const x = (window) => time.position(window.end);
  const top = 1.15 * Math.max(1, most(judged.map((window) => window.drift)));
  const traces = [
    line(
      judged.map(x),
      judged.map((window) => window.drift),
      "#c5cedb",
      { hoverinfo: "skip" },
    ),
    windowDots(
      judged,
      x,
      (window) => window.drift,
      (window) => `<b>drift ${fixed(window.drift)}</b><br>`,
    ),
    ...alertMarks(
      agent.alerts,
      (alert) => time.position(alert.at),
      () => top,
    ),
  ];
  const shapes = [...onsetBands(history), rule({ y: 1, color: ALARM, label: "alert threshold" })];
  const layout = { shapes, yaxis: axis("drift, in thresholds", { range: [-0.05 * top, 1.06 * top] }) };
  const about = `A dot is a window of ${core.window_length} orders.${alert ? " Shading runs from an alert's onset to when it was raised; the red line is the onset of the alert at the top, and grey the period that it compares with." : ""}`;
  const picture = time.chart("drift", 250, traces, layout, { on: { click: linked ? followPoint : () => {} } });
  return card({ title, about }, picture, clusterLegend(clusters, alert && markLegend()));
}

function hourAxis(windows, more) {
  const hours = windows.map((window) => hourOfDay(window.placed));
  const [from, to] = [Math.floor(least(hours)), Math.floor(most(hours)) + 1];
  const tickvals = Array.from({ length: to - from + 1 }, (_, at) => from + at).filter(
    (hour) => hour % Math.ceil((to - from) / 7) === 0,
  );
  const ticktext = tickvals.map((hour) => `${String(hour).padStart(2, "0")}:00`);
  return axis(`time of day, ${zoneText()}`, { tickvals, ticktext, range: [from - 0.1, to + 0.1], ...more });
}

function dayMapCard({ agent, windows, clusters, time }) {
  const labels = time.days.map((day) => dayText(day.first));
  const days = new Map(labels.map((label, at) => [label, at]));
  const day = (moment) => days.get(dayText(moment));
  const spread = (window, at) =>
    day(window.placed) + (windows.length > 6 * days.size ? ((at * 0.618) % 1) * 0.6 - 0.3 : 0);
  const traces = [
    windowDots(windows, spread, (window) => hourOfDay(window.placed)),
    ...alertMarks(
      agent.alerts,
      (alert) => day(alert.since),
      (alert) => hourOfDay(alert.since),
    ),
  ];
  const layout = (width) => {
    const tickvals = labels
      .map((_, at) => at)
      .filter((at) => at % Math.ceil((labels.length * TICK_ROOM * 0.7) / (width - 70)) === 0);
    const ticktext = tickvals.map((at) => labels[at].replace(/ (\d+)$/, "<br>$1"));
    const style = { tickvals, ticktext, tickangle: 0, showgrid: false, range: [-0.6, labels.length - 0.4] };
    return { xaxis: axis("market day", style), yaxis: hourAxis(windows) };
  };
  const about =
    "A change is a new colour from some day on; a routine is the same colour at the same hour. Alerts are marked at their onset.";
  const picture = chart("days", 300, traces, layout, { click: followPoint });
  return card({ title: "Cluster by day and time of day", about, span: 8 }, picture, clusterLegend(clusters));
}

function routineCard({ windows, clusters }) {
  const bars = (number) => ({
    type: "histogram",
    x: windows.filter((window) => window.cluster === number).map((window) => hourOfDay(window.placed)),
    xbins: { start: 0, end: 24, size: 1 },
    marker: { color: clusterColor(number) },
    meta: [clusterText(number)],
    hovertemplate: "%{meta[0]}<br>%{y} windows<extra></extra>",
  });
  const layout = {
    barmode: "stack",
    bargap: 0.12,
    xaxis: hourAxis(windows, { showgrid: false }),
    yaxis: axis("windows"),
  };
  return card(
    { title: "Daily routine", about: "All days together, by the hour.", span: 4 },
    chart("routine", 300, clusters.map(bars), layout),
  );
}
