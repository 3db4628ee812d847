// A cluster looks the same in every view: its colour follows its number, and its number is always beside it.

// Okabe and Ito's colours, which colour-blind readers tell apart, then some of Paul Tol's.
const PALETTE = [
  "#0072b2",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#56b4e9",
  "#d55e00",
  "#f0e442",
  "#332288",
  "#999999",
  "#882255",
  "#99ddcc",
  "#666633",
  "#ffccbb",
  "#114422",
  "#bbbbee",
  "#553311",
];
const PALE = new Set([1, 3, 4, 6, 8, 10, 12, 14]);

const clusterColor = (number) => PALETTE[number % PALETTE.length];
const clusterName = (number) => core.cluster_names[number] ?? `cluster ${number}`;
const clusterText = (number) => plain(`${number} · ${clusterName(number)}`);

function clusterBadge(number) {
  const ink = PALE.has(number % PALETTE.length) ? INK : "#fff";
  return h("i", { style: `background: ${clusterColor(number)}; color: ${ink}`, title: clusterName(number) }, number);
}

const clusterLabel = (number, name) =>
  number == null ? MISSING : h("span.cluster", clusterBadge(number), name ?? clusterName(number));
const clusterLegend = (numbers = core.clusters, ...more) =>
  h(
    ".row.legend",
    numbers.map((number) => clusterLabel(number)),
    more,
  );

/** A bar split by an agent's windows in each of `core.clusters`. */
function mixBar(mix) {
  const piece = (number, at) => {
    const title = `${clusterName(number)}: ${percent(mix[at] / sum(mix))}`;
    return mix[at] > 0 && h("span", { style: `flex: ${mix[at]}; background: ${clusterColor(number)}`, title });
  };
  return mix ? h(".mix", core.clusters.map(piece)) : MISSING;
}

/** For a heat map whose cells are cluster numbers. `below` are the colours of any numbers under zero. */
function clusterScale(below = []) {
  const size = most([-1, ...core.clusters]) + 1;
  const colors = [...below, ...Array.from({ length: size }, (_, number) => clusterColor(number))];
  const steps = colors.map((color, at) => [at, at + 1].map((edge) => [edge / colors.length, color]));
  return { colorscale: steps.flat(), zmin: -below.length - 0.5, zmax: size - 0.5, showscale: false };
}
