// One agent's indicators: around an alert, through time, and in each cluster.

function indicatorHistoryCard(history) {
  const picture = (indicator) => h("div", h(".row", indicatorTitle(indicator)), throughTime(history, indicator));
  const shading = history.alert ? " The alert's period before is shaded grey, and the red line is its onset." : "";
  const about = `A dot is a window. Times are ${zoneText()}. ${zoomHint()}${shading}`;
  return card(
    { title: "Indicators over time", about },
    multiples(380, core.measures.map(picture)),
    abbreviations(),
    absentIndicators(),
  );
}

function indicatorDots(windows, indicator, x, size) {
  const value = (window) => window[indicator.name];
  return windowDots(windows, x, value, (window) => `<b>${valueText(indicator, value(window))}</b><br>`, size);
}

function throughTime(history, indicator) {
  const { windows, time } = history;
  const trace = indicatorDots(windows, indicator, (window) => time.position(window.end), 4);
  const layout = { shapes: onsetBands(history), yaxis: indicatorAxis(indicator, trace.y) };
  return time.chart(`history ${indicator.name}`, 185, [trace], layout, { titled: false });
}

function clusterIndicatorsCard({ windows }) {
  const groups = groupedBy(windows, (window) => window.cluster);
  const numbers = core.clusters.filter((number) => groups.has(number));
  const box = (name, number) => ({ name: String(number), y: groups.get(number).map((window) => window[name]) });
  const boxes = indicatorBoxes("agent boxes", numbers, box, (name) => windows.map((window) => window[name]));
  const about = "How this agent trades when it is in each cluster: quartiles, and whiskers to the extremes.";
  return card({ title: "Indicators per cluster", about }, boxes, clusterLegend(numbers));
}
