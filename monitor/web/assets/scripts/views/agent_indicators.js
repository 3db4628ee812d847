// One agent's indicators: around an alert, through time, and in each cluster.

function indicatorHistoryCard(history) {
  const picture = (indicator) => h("div", h(".row", indicatorTitle(indicator)), throughTime(history, indicator));
  const shading = history.alert ? " The alert's period before is shaded grey, and the red line is its onset." : "";
  const about = `A dot is a window. Times are ${zoneText()}. Drag to zoom.${shading}`;
  return card({ title: "Indicators over time", about }, multiples(380, core.measures.map(picture)), absentIndicators());
}

function indicatorDots(windows, indicator, x, size) {
  const value = (window) => window[indicator.name];
  return windowDots(windows, x, value, (window) => `<b>${valueText(indicator, value(window))}</b><br>`, size);
}

/** The alert's first indicator, in equal parts of the orders of its two periods, with its figure for each period. */
function trendChart({ trend, indicators: [moved] }) {
  if (!trend) return null;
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
    xaxis: axis(`${moved.label}, in equal parts of each period's orders`, ticks),
    yaxis: indicatorAxis(moved, [...before, ...after, moved.before, moved.after]),
    shapes: [rule({ x: 0, color: ALARM, dash: "solid" })],
  };
  return chart("trend", 185, traces, layout);
}

function throughTime(history, indicator) {
  const { windows, time } = history;
  const trace = indicatorDots(windows, indicator, (window) => time.position(window.end), 4);
  const layout = { shapes: onsetBands(history), yaxis: indicatorAxis(indicator, trace.y) };
  return time.chart(`history ${indicator.name}`, 185, [trace], layout, { ticks: 5, titled: false });
}

function clusterIndicatorsCard({ windows }) {
  const groups = groupedBy(windows, (window) => window.cluster);
  const numbers = core.clusters.filter((number) => groups.has(number));
  const box = (name, number) => ({ name: String(number), y: groups.get(number).map((window) => window[name]) });
  const boxes = indicatorBoxes("agent boxes", numbers, box, (name) => windows.map((window) => window[name]));
  const about = "How this agent trades when it is in each cluster: quartiles, and whiskers to the extremes.";
  return card({ title: "Indicators per cluster", about }, boxes, clusterLegend(numbers));
}
