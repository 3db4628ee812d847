// The page's data comes in named parts: from the file itself, or from the server on a live page.
// `core` is loaded first; every other part only when a view needs it.

const LIVE = !document.getElementById("part-core");
const parts = new Map();
let core;

function part(name) {
  if (!parts.has(name)) parts.set(name, LIVE ? fetched(name) : unpacked(`part-${name}`).json());
  return parts.get(name);
}

async function fetched(name) {
  // The address is built without any user name and password that the page's own may hold.
  const response = await fetch(new URL(`data?part=${name}`, location.origin + location.pathname)).catch(() => {
    throw new Error("The server is not answering. If a demo or a replay has ended, open its report.html.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** The file holds its data and Plotly gzipped, which makes it small enough to mail. */
function unpacked(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** Tables travel as columns, which pack smaller. */
function rowsOf(columns) {
  const names = Object.keys(columns);
  return (columns[names[0]] ?? []).map((_, at) => {
    const row = {};
    for (const name of names) row[name] = columns[name][at];
    return row;
  });
}

function groupedBy(rows, key) {
  const groups = new Map();
  for (const row of rows) {
    if (!groups.has(key(row))) groups.set(key(row), []);
    groups.get(key(row)).push(row);
  }
  return groups;
}

async function loadCore() {
  parts.clear();
  const loaded = await part("core");
  const known = core && new Set(core.alerts.map((alert) => alert.id));
  const alerts = rowsOf(loaded.alerts).map((alert) => ({
    ...alert,
    at: Date.parse(alert.time),
    since: Date.parse(alert.onset),
    before: alert.before_start && [Date.parse(alert.before_start), Date.parse(alert.before_end)],
    fresh: known && !known.has(alert.id),
  }));
  const alertsOf = groupedBy(alerts, (alert) => alert.agent);
  const agents = rowsOf(loaded.agents).map((agent) => ({ ...agent, alerts: alertsOf.get(agent.agent) ?? [] }));
  core = { ...loaded, alerts, agents, agentNamed: new Map(agents.map((agent) => [agent.agent, agent])) };
}
