// Indicators: their values and titles, thumbnails and box plots.

const isShare = (indicator) => indicator.unit.startsWith("share");
const valueText = (indicator, value) => (isShare(indicator) ? percent(value) : amount(value));
const moveText = (moved) => `${valueText(moved, moved.before)} → ${valueText(moved, moved.after)}`;
const indicatorName = ({ label, meaning }) =>
  meaning ? h("abbr", { title: capital(meaning) }, capital(label)) : capital(label);
const indicatorTitle = (indicator) => h("h3", indicatorName(indicator), h("span.soft.small", ` ${indicator.unit}`));

function abbreviations() {
  const sentences = core.measures
    .filter(({ meaning }) => meaning)
    .map(({ label, meaning }) => `${capital(label)} is the ${meaning}.`);
  return sentences.length > 0 && note(sentences.join(" "));
}

function indicatorAxis(indicator, values) {
  if (isShare(indicator)) return axis("", { tickformat: ".1~%", nticks: 5 });
  return axis("", indicator.name === "direction" ? { range: [-0.05, 1.05] } : scaleFor(values));
}

/** An alert's period before in grey, and that since its onset in red. */
function sparkline({ before, after }) {
  const values = [...before, ...after];
  const scaled = scaleFor(values).type === "log" ? Math.log : (value) => value;
  const [low, high] = [least(values), most(values)].map(scaled);
  const point = (value, at) =>
    value != null && [
      3 + (114 * at) / Math.max(1, values.length - 1),
      31 - (28 * (scaled(value) - low)) / (high - low || 1),
    ];
  const points = values.map(point);
  const stretch = (from, to, stroke) =>
    svg("polyline", { points: points.slice(from, to).filter(Boolean).join(" "), stroke });
  return svg(
    "svg",
    { viewBox: "0 0 120 34", "aria-hidden": true },
    stretch(0, before.length, SLATE),
    before.length === 1 && points[0] && svg("circle", { cx: points[0][0], cy: points[0][1], r: 2.5, fill: SLATE }),
    stretch(Math.max(0, before.length - 1), Infinity, ALARM),
  );
}

/** A small chart for each indicator. `box(name, number)` gives Plotly's fields for one cluster, and `values(name)` all it spans. */
function indicatorBoxes(key, numbers, box, values) {
  const style = (number) => ({
    type: "box",
    marker: { color: clusterColor(number) },
    line: { width: 1.5 },
    boxpoints: false,
    hoverinfo: "y",
  });
  const boxes = (indicator) => {
    const traces = numbers.map((number) => ({ ...style(number), ...box(indicator.name, number) }));
    const layout = {
      xaxis: axis("cluster", { type: "category", showgrid: false }),
      yaxis: indicatorAxis(indicator, values(indicator.name)),
    };
    return h("div", indicatorTitle(indicator), chart(`${key} ${indicator.name}`, 190, traces, layout));
  };
  return [multiples(270, core.indicators.map(boxes)), abbreviations()];
}

function absentIndicators() {
  const labels = core.absent_indicators;
  return (
    labels.length > 0 &&
    note(`Not shown, because the input lacks the columns or quotes for them: ${labels.join(", ")}.`)
  );
}
