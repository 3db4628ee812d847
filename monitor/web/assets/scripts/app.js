// Picks the view from the address, and draws it.

const VIEWS = {
  cases: casesView,
  case: caseView,
  overview: overviewView,
  alert: alertView,
  agents: agentsView,
  agent: agentView,
  clusters: clustersView,
  books: booksView,
  model: modelView,
  input: inputView,
};
const TAB_OF = { case: "cases", alert: "overview", agent: "agents" };
const REPORTS = { replay: "Replay report", model: "Model report", evaluation: "Evaluation", case: "Exported case" };

let rendering = Promise.resolve();
let viewFailed = false;

function tabs() {
  if (core.kind === "case") return ["case"];
  if (!core.has_behavior) return ["books", "model", ...(ofModel() ? [] : ["input"])];
  if (ofModel()) return ["model", "clusters", "agents", "books"];
  return [...(hasCases() ? ["cases"] : []), "overview", "agents", "clusters", "books", "model", "input"];
}

function route() {
  const [name, ...rest] = location.hash.slice(1).split("/");
  const known = tabs().includes(name) || (Object.hasOwn(TAB_OF, name) && core.kind !== "case");
  return known ? [name, rest] : [tabs()[0], []];
}

/** One drawing at a time. `body[data-drawn]` holds the address once its view is complete. */
function render() {
  rendering = rendering.then(draw).catch((error) => {
    const again = error instanceof Unavailable ? " It is drawn as soon as that is possible." : "";
    document.querySelector("main").replaceChildren(absent("This view could not be drawn", error.message + again));
    viewFailed = true;
    if (!(error instanceof Unavailable)) console.error(error);
  });
  return rendering;
}

async function draw() {
  const [address, [name, rest], main] = [location.hash, route(), document.querySelector("main")];
  delete document.body.dataset.drawn;
  beginVisit(viewFailed);
  drawTabs(TAB_OF[name] ?? name);
  main.style.minHeight = `${main.offsetHeight}px`; // Charts leave the page for a moment, which must not scroll it.
  try {
    const content = present([await VIEWS[name](...rest.map(decodeURIComponent))]);
    main.replaceChildren(...content);
  } finally {
    main.style.minHeight = "";
  }
  restorePlace();
  viewFailed = false;
  document.title = `${main.querySelector("h1")?.textContent ?? capital(name)} · Behaviour monitor`;
  await drawCharts();
  document.body.dataset.drawn = address;
}

function drawTabs(current) {
  const nav = document.querySelector("nav");
  if (nav.dataset.tabs !== String(tabs()))
    nav.replaceChildren(...tabs().map((name) => h("a", { href: `#${name}` }, capital(name))));
  nav.dataset.tabs = tabs();
  for (const tab of nav.children) tab.ariaCurrent = tab.hash === `#${current}` ? "page" : null;
}

async function start() {
  if (LIVE) await connect();
  else await loadCore();
  if (!LIVE) showSource(REPORTS[core.kind]);
  if (core.kind === "case") document.querySelector(".search").remove();
  else setUpSearch();
  addEventListener("hashchange", render);
  redrawOnResize();
  await render();
  if (LIVE) follow();
}

start();
