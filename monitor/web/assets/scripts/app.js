// Picks the view from the address, draws it, and on a live page follows the server.

const VIEWS = {
  overview: overviewView,
  agents: agentsView,
  agent: agentView,
  clusters: clustersView,
  books: booksView,
  model: modelView,
  input: inputView,
};
const POLL = 1000;

let rendering = Promise.resolve();

function tabs() {
  if (!core.has_behavior) return ["books", "model", ...(core.kind === "model" ? [] : ["input"])];
  if (core.kind === "model") return ["model", "clusters", "agents", "books"];
  return ["overview", "agents", "clusters", "books", "model", "input"];
}

function route() {
  const [name, ...rest] = location.hash.slice(1).split("/");
  return name === "agent" || tabs().includes(name) ? [name, rest] : [tabs()[0], []];
}

/** One drawing at a time. `body[data-drawn]` holds the address once its view is complete. */
function render() {
  rendering = rendering.then(draw).catch((error) => {
    document.querySelector("main").replaceChildren(absent("This view could not be drawn", error.message));
    parts.clear();
    console.error(error);
  });
  return rendering;
}

async function draw() {
  const [address, [name, rest], main] = [location.hash, route(), document.querySelector("main")];
  delete document.body.dataset.drawn;
  const focused = document.activeElement.dataset.focus;
  main.style.minHeight = `${main.offsetHeight}px`; // Charts leave the page for a moment, which must not scroll it.
  const content = present([await VIEWS[name](...rest.map(decodeURIComponent))]);
  const scrolled = new Map(
    [...main.querySelectorAll("[data-scroll]")].map((box) => [box.dataset.scroll, box.scrollTop]),
  );
  main.replaceChildren(...content);
  [...main.querySelectorAll("[data-focus]")]
    .find((control) => control.dataset.focus === focused)
    ?.focus({ preventScroll: true });
  main.style.minHeight = "";
  if (main.dataset.address !== address) scrollTo(0, 0);
  main.dataset.address = address;
  for (const box of main.querySelectorAll("[data-scroll]")) box.scrollTop = scrolled.get(box.dataset.scroll) ?? 0;
  drawTabs(name === "agent" ? "agents" : name);
  document.title = `${main.querySelector("h1")?.textContent ?? capital(name)} · Behaviour monitor`;
  await drawCharts();
  document.body.dataset.drawn = address;
}

function drawTabs(current) {
  const tab = (name) => h("a", { href: `#${name}`, "aria-current": name === current ? "page" : null }, capital(name));
  document.querySelector("nav").replaceChildren(...tabs().map(tab));
}

function showSource(text, state = "") {
  Object.assign(document.getElementById("source"), { textContent: text, className: state });
}

/** An update would close an open menu or end a drag. */
const readerIsBusy = () => document.querySelector("main :is(:active, select:open)");

async function follow() {
  const began = performance.now();
  try {
    const { version, catching_up } = await fetched("state");
    const selecting = document.querySelector("main").contains(getSelection().anchorNode) && !getSelection().isCollapsed;
    if (version !== core.version && !document.hidden && !selecting && !readerIsBusy()) {
      await rendering;
      await loadCore();
      await render();
    }
    const latest = core.days.length ? `, data to ${timeText(core.days.at(-1)[1])}` : "";
    showSource(
      selecting ? "Paused while text is selected" : `${catching_up ? "Catching up" : "Live"}${latest}`,
      "live",
    );
  } catch {
    showSource("Disconnected: showing the last data", "lost");
  }
  setTimeout(follow, Math.max(POLL, 4 * (performance.now() - began))); // A heavy page updates less often.
}

async function start() {
  await loadCore();
  setUpSearch();
  addEventListener("hashchange", render);
  if (!LIVE) showSource(core.kind === "model" ? "Model report" : "Replay report");
  await render();
  if (LIVE) follow();
}

start();
