// The self-organising map as hexagons, and a book as a picture.

const BID = "#1f3b63";
const ASK = "#b08968";
const HEXAGON = [0, 1, 2, 3, 4, 5]
  .map((corner) => [Math.sin((corner * Math.PI) / 3), Math.cos((corner * Math.PI) / 3)].map((x) => 57.7 * x))
  .join(" ");

/** From pale to dark, in one hue that no cluster has. */
const shade = (fraction) => `hsl(216 24% ${95 - 68 * fraction}%)`;
const hexCentre = (map, neuron) => map.coordinates[neuron].map((x) => 100 * x);

/** `cell(neuron)` gives {fraction, content, title}: its shade, what is drawn in it, and its tooltip. */
function hexMap(map, cell, { selected, onchoose, overlay, height } = {}) {
  const centres = map.coordinates.map((_, neuron) => hexCentre(map, neuron));
  const [xs, ys] = [0, 1].map((side) => centres.map((centre) => centre[side]));
  const viewBox = [least(xs) - 54, least(ys) - 62, most(xs) - least(xs) + 108, most(ys) - least(ys) + 124].join(" ");
  const at = (neuron) => `translate(${centres[neuron]})`;
  const hexagon = (_, neuron) => {
    const { fraction = 0, content, title } = cell(neuron);
    const onkeydown = ({ key }) => key === "Enter" && onchoose(neuron);
    const button = onchoose && { role: "button", tabindex: 0, onclick: () => onchoose(neuron), onkeydown };
    const tip = svg("title", `Neuron ${neuron}: ${map.descriptions[neuron]}${title ? `\n${title}` : ""}`);
    const outline = svg("polygon.cell", { points: HEXAGON, fill: shade(fraction) });
    return svg(
      fraction > 0.55 ? "g.dark" : "g",
      { transform: at(neuron), ...button },
      tip,
      outline,
      svg("text", { y: -32 }, neuron),
      content,
    );
  };
  const ring = selected != null && svg("polygon.ring", { points: HEXAGON, transform: at(selected) });
  return svg("svg.hexes", { viewBox, style: height && `--height: ${height}px` }, centres.map(hexagon), ring, overlay);
}

/** Cumulative volumes, bids to the left of the mid and asks to the right; `top` is the volume that fills the cell. */
function bookGlyph(volumes, top) {
  const half = volumes.length / 2;
  const side = (values, from, fill) => {
    const steps = values.map((volume, at) => `V${26 - (50 * volume) / top}H${from + (38 * (at + 1)) / half}`);
    return svg("path", { d: `M${from} 26${steps.join("")}V26Z`, fill });
  };
  return [side(volumes.slice(0, half), -39, BID), side(volumes.slice(half), 1, ASK)];
}

function bookChart(key, map, volumes, { height, top, titled }) {
  const half = volumes.length / 2;
  const distance = (side, bucket) => amount(map.edges[side][bucket] * (map.relative ? 1e4 : 1));
  const unit = map.relative ? "basis points" : "price units";
  const bars = (side, color) => {
    const buckets = Array.from({ length: half }, (_, bucket) => bucket);
    const y = buckets.map((bucket) => volumes[side ? half + bucket : half - 1 - bucket]);
    const reach = (bucket) => (bucket < half - 1 ? `within ${distance(side, bucket)} ${unit}` : "in all");
    const hovertext = buckets.map(
      (bucket) => `${side ? "asks" : "bids"} ${reach(bucket)}: <b>${amount(y[bucket])}</b>`,
    );
    return {
      type: "bar",
      x: buckets.map((bucket) => (side ? 1 : -1) * (bucket + 0.5)),
      y,
      hovertext,
      hoverinfo: "text",
      marker: { color },
    };
  };
  const marked = [...new Set([half >> 1, half - 1])].filter((edge) => edge > 0);
  const ticks = [0, 1].flatMap((side) =>
    marked.map((edge) => [side ? edge : -edge, `${side ? "+" : "−"}${distance(side, edge - 1)}`]),
  );
  const labels = {
    tickvals: [0, ...ticks.map(([x]) => x)],
    ticktext: ["mid", ...ticks.map(([, text]) => text)],
    tickangle: 0,
  };
  const xaxis = axis(titled ? `${unit} from the mid; each bucket held equal volume in training` : "", {
    ...labels,
    showgrid: false,
    showticklabels: titled,
  });
  const yaxis = axis(titled ? "cumulative volume, units" : "", { range: [0, 1.03 * top], nticks: titled ? 5 : 3 });
  return chart(key, height, [bars(0, BID), bars(1, ASK)], {
    xaxis,
    yaxis,
    bargap: titled ? 0.1 : 0,
    barmode: "overlay",
  });
}

function sideLegend() {
  const swatch = (color, name) => h("span.cluster", h("i", { style: `background: ${color}` }, "\u00a0"), name);
  return h(".row.legend", swatch(BID, "bids"), swatch(ASK, "asks"));
}

function rampLegend(low, high, unit) {
  return h(
    ".row.legend",
    low,
    h("span.ramp", { style: `background: linear-gradient(90deg, ${shade(0)}, ${shade(1)})` }),
    `${high} ${unit}`,
  );
}
