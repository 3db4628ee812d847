// One agent's indicators: around an alert, through time, and in each cluster.

const AROUND_AN_ONSET = 50; // Windows on each side.

function indicatorHistoryCard(history) {
  const { alert } = history;
  const span =
    alert && history.windows.some((window) => window.start >= alert.since) ? chosen("indicator span", "alert") : "all";
  const moved = ({ name }) => alert?.indicators.find((indicator) => indicator.name === name);
  const picture = (indicator) => {
    const move = moved(indicator) && h("span.move.push", moveText(moved(indicator)));
    const drawn =
      span === "alert" ? aroundOnset(history, indicator, moved(indicator)) : throughTime(history, indicator);
    return h("div", h(".row", indicatorTitle(indicator), move), drawn);
  };
  const indicators = sortedWith(
    core.measures,
    (indicator) => (moved(indicator) ? alert.indicators.indexOf(moved(indicator)) : null),
    1,
  );
  const about =
    span === "alert"
      ? "The red line is the alert's onset. What moved most comes first, with its level before and after."
      : `Times are ${zoneText()}. Drag to zoom.`;
  const controls =
    alert &&
    switcher("indicator span", span, [
      ["alert", "Around the alert"],
      ["all", "Whole period"],
    ]);
  const title = alert ? "Indicators before and after" : "Indicators over time";
  return card({ title, about, controls }, multiples(380, indicators.map(picture)), absentIndicators());
}

function indicatorDots(windows, indicator, x, size) {
  const value = (window) => window[indicator.name];
  return windowDots(windows, x, value, (window) => `<b>${valueText(indicator, value(window))}</b><br>`, size);
}

/** Counted in windows, so that a burst of a few seconds is as clear as a slow day. */
function aroundOnset({ alert, windows }, indicator, moved) {
  const at = windows.findIndex((window) => window.start >= alert.since);
  const near = windows.slice(Math.max(0, at - AROUND_AN_ONSET), at + AROUND_AN_ONSET);
  const x = (window) => window.number - windows[at].number + 0.5;
  const raised = x(near.findLast((window) => window.end <= alert.at) ?? windows[at]) + 0.5;
  const level = (from, to, value) => line([from, to], [value, value], INK, { hoverinfo: "skip" });
  const traces = [
    indicatorDots(near, indicator, x, 6),
    ...(moved ? [level(x(near[0]), 0, moved.before), level(0, raised, moved.after)] : []),
  ];
  const layout = {
    xaxis: axis("windows since the onset", { showgrid: false }),
    yaxis: indicatorAxis(
      indicator,
      traces.flatMap((trace) => trace.y),
    ),
    shapes: [band(0, raised, 0.12), rule({ x: 0, color: ALARM, dash: "solid" })],
  };
  return chart(`onset ${indicator.name}`, 185, traces, layout);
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
