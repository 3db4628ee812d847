// Plotly charts in one style. A view declares them with `chart`; they are drawn once it is on the page.

const INK = "#17212f";
const SOFT = "#566275";
const GRID = "#edf0f4";
const SLATE = "#7d8ba0";
const ALARM = "#b3261e";

let drawnCharts = new Map();
let wantedCharts = new Map();

/** Plotly reads tags in any label, so users' text goes through this. */
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function axis(title, more = {}) {
  const style = { gridcolor: GRID, zeroline: false, automargin: true, ticklabelstandoff: 3, fixedrange: true };
  return { title: { text: title, standoff: 8, font: { size: 11 } }, ...style, ...more };
}

/** Logarithmic where the values are positive and far apart. */
function scaleFor(values) {
  const [low, high] = [least(values), most(values)];
  const format = { tickformat: high < 1e6 && high > 1e-4 ? ",~r" : "~s", hoverformat: ",.3~r" };
  if (!(low > 0 && high / low > 30)) return { type: "linear", nticks: 5, ...format };
  return { type: "log", dtick: Math.ceil(Math.log10(high / low) / 5), ...format };
}

/**
 * `key` lets a live update reuse the chart and keep its zoom. `layout` may be a function of the chart's width.
 * `on` maps Plotly's events to listeners.
 */
function chart(key, height, traces, layout, on = {}) {
  const element = drawnCharts.get(key)?.element ?? h(".chart", { "data-chart": key, "data-place": `chart ${key}` });
  element.style.height = `${height}px`;
  wantedCharts.set(key, { element, traces, height, layout, on });
  return element;
}

async function drawCharts() {
  if (!window.Plotly && wantedCharts.size) document.head.append(h("script", await unpacked("plotly").text()));
  for (const [key, { element }] of drawnCharts) if (!wantedCharts.has(key)) Plotly.purge(element);
  [drawnCharts, wantedCharts] = [wantedCharts, new Map()];
  for (const { element, traces, height, layout, on } of drawnCharts.values()) {
    if (!element.data) await new Promise((done) => setTimeout(done)); // What is ready shows meanwhile.
    await Plotly.react(
      element,
      traces,
      { ...chartStyle(), height, ...(typeof layout === "function" ? layout(element.clientWidth) : layout) },
      { displayModeBar: false, responsive: true, showTips: false },
    );
    for (const [name, listener] of Object.entries(on)) {
      element.removeAllListeners(`plotly_${name}`);
      element.on(`plotly_${name}`, listener);
    }
  }
}

const narrow = () => innerWidth < 700;
/** A finger that drags across a chart must scroll the page. */
const canZoom = () => !narrow() && !matchMedia("(pointer: coarse)").matches;
const zoomHint = () => (canZoom() ? "Drag to zoom." : "");

/** How many labels fit depends on the width. A phone's height changes as it scrolls, which must not count. */
function redrawOnResize() {
  let [width, timer] = [innerWidth];
  addEventListener("resize", () => {
    if (innerWidth === width) return;
    width = innerWidth;
    clearTimeout(timer);
    timer = setTimeout(render, 200);
  });
}

const chartStyle = () => ({
  font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: SOFT },
  margin: { l: 8, r: 8, t: 8, b: 8 },
  hoverlabel: {
    bgcolor: INK,
    bordercolor: INK,
    font: { color: "#fff", size: 12, family: getComputedStyle(document.body).fontFamily },
    align: "left",
  },
  dragmode: canZoom() && "zoom",
  hovermode: "closest",
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  showlegend: false,
  uirevision: location.hash,
});

const line = (x, y, color, more) => ({ type: "scatter", mode: "lines", x, y, line: { color, width: 1.8 }, ...more });
const dots = (x, y, marker, text) => ({ type: "scatter", mode: "markers", x, y, marker, text, hoverinfo: "text" });

/** A line across the whole chart at `y`, or down it at `x`. */
function rule({ x, y, color = SOFT, dash = "dash", width = 1, label }) {
  const place =
    y == null ? { x0: x, x1: x, yref: "paper", y0: 0, y1: 1 } : { y0: y, y1: y, xref: "paper", x0: 0, x1: 1 };
  const corner = y == null ? { textposition: "end", yanchor: "top" } : { textposition: "start", yanchor: "bottom" };
  const text = { text: label ?? "", textangle: 0, xanchor: "left", font: { size: 11, color }, ...corner };
  return { type: "line", ...place, line: { color, dash, width }, label: text };
}

/** Red shading down the whole chart. */
function band(x0, x1, opacity) {
  return {
    type: "rect",
    x0,
    x1,
    yref: "paper",
    y0: 0,
    y1: 1,
    fillcolor: ALARM,
    opacity,
    line: { width: 0 },
    layer: "below",
  };
}
