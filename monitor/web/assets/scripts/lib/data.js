// The page's data comes in named parts: from the file itself, or from the server on a live page.
// `core` is loaded first; every other part only when a view needs it.

const LIVE = !document.getElementById("part-core");
const parts = new Map();
/** The server's answers about cases, which change apart from the results. */
const answers = new Map();
let core;

/** A failure of the server or of the network, which is no fault of the page's. */
class Unavailable extends Error {}

const ofModel = () => ["model", "evaluation"].includes(core.kind);
const part = (name) => remembered(parts, name, () => loadPart(name));
const answer = (path) => remembered(answers, path, () => fetched(path));

/** A failure is not remembered, so the next drawing asks again. */
async function remembered(memory, key, load) {
  if (!memory.has(key)) memory.set(key, load());
  return memory.get(key).catch((error) => {
    memory.delete(key);
    throw error;
  });
}

async function loadPart(name) {
  if (!LIVE) return unpacked(`part-${name}`).json();
  if (serverIsBehind()) throw new Unavailable("The server has started again, and is catching up.");
  return fetched(`data?part=${name}`);
}

/** Without any user name and password that the page's own address may hold. */
const serverAddress = (path) => new URL(path, location.origin + location.pathname);

/** With `send`, it posts that as JSON. An error has a `status` if the server gave one. */
async function fetched(path, { seconds = 60, send } = {}) {
  const post = send && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(send) };
  const silent = () => Promise.reject(new Unavailable("The server is not answering."));
  const response = await fetch(serverAddress(path), { signal: AbortSignal.timeout(seconds * 1000), ...post }).catch(
    silent,
  );
  if (response.ok) return send ? null : response.json().catch(silent);
  const ours = response.headers.get("Content-Type")?.startsWith("text/plain"); // A proxy answers with a page of its own.
  const why = ours ? `${(await response.text()).trim()}.` : `The server is not answering (error ${response.status}).`;
  throw Object.assign(new Unavailable(why), { status: ours && response.status });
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

/** With its times as numbers. */
const asAlert = (alert) => ({
  ...alert,
  at: Date.parse(alert.time),
  since: Date.parse(alert.onset),
  before: alert.before_start && [Date.parse(alert.before_start), Date.parse(alert.before_end)],
});

async function loadCore() {
  const loaded = await loadPart("core");
  const known = core && new Set(core.alerts.map((alert) => alert.id));
  const alerts = rowsOf(loaded.alerts).map((alert) => ({ ...asAlert(alert), fresh: known && !known.has(alert.id) }));
  const alertsOf = groupedBy(alerts, (alert) => alert.agent);
  const agents = rowsOf(loaded.agents).map((agent) => ({ ...agent, alerts: alertsOf.get(agent.agent) ?? [] }));
  const notices = rowsOf(loaded.notices).map(asAlert);
  core = { ...loaded, alerts, notices, agents, agentNamed: new Map(agents.map((agent) => [agent.agent, agent])) };
  parts.clear();
  learnNames([...core.agentNamed.keys(), ...alertsOf.keys()]);
}
