// Following the server, and saying how far what is shown can be trusted.

const POLL = 1000;
const TYPING = 2500;
const PHASES = { catching_up: "Catching up", live: "Live", ended: "Ended", replay: "Finished replay" };

/** What the server last said of itself, and what it said when `core` was loaded: {phase, version, cases, warnings}. */
let [server, basis] = [{}, {}];
let [heardAt, typedAt, restUntil] = [Date.now(), 0, 0];
let [silence, updateFailure] = [null, null];

const hasCases = () => server.cases != null;
const catchingUp = () => basis.phase === "catching_up";
/** A restarted server has only a part of what the page shows, until it has caught up. */
const serverIsBehind = () => server.phase === "catching_up" && basis.phase != null && !catchingUp();
const selecting = () =>
  document.querySelector("main").contains(getSelection().anchorNode) && !getSelection().isCollapsed;
/** An update would close an open menu, end a drag, or break into a word. */
const readerIsBusy = () =>
  selecting() || Date.now() - typedAt < TYPING || document.querySelector("main :is(:active, select:open, input:open)");

async function connect() {
  addEventListener("input", ({ target }) => target.matches("main :is(textarea, input)") && (typedAt = Date.now()));
  while (!core) {
    await listen();
    if (!silence)
      await loadCore().then(
        () => (basis = server),
        (error) => (silence = error.message),
      );
    showStanding();
    if (!core) await new Promise((done) => setTimeout(done, POLL));
  }
}

async function listen() {
  try {
    [server, heardAt, silence] = [await fetched("data?part=state", { seconds: 5 }), Date.now(), null];
  } catch (error) {
    silence = error.message;
  }
}

/** It never waits for an update, so a server that hangs in one is still noticed. */
async function follow() {
  await listen();
  if (!silence && performance.now() >= restUntil) update();
  showStanding();
  if (!(silence && basis.phase === "ended")) setTimeout(follow, POLL);
}

async function update() {
  const [wanted, began] = [server, performance.now()];
  const newResults = !serverIsBehind() && (wanted.version !== basis.version || wanted.phase !== basis.phase);
  const unwelcome = (document.hidden || readerIsBusy()) && wanted.phase !== "ended";
  if (unwelcome || !(newResults || wanted.cases !== basis.cases || viewFailed)) return;
  restUntil = Infinity;
  try {
    await rendering;
    if (wanted.cases !== basis.cases) answers.clear();
    if (newResults) await loadCore();
    if (wanted.phase === "ended") await Promise.all(core.parts.map(part)); // The server may be gone in a moment.
    [basis, updateFailure] = [newResults ? wanted : { ...basis, cases: wanted.cases }, null];
    await render();
  } catch (error) {
    updateFailure = error.message;
  }
  restUntil = performance.now() + Math.min(20 * POLL, 3 * (performance.now() - began)); // A heavy page updates less often.
  showStanding();
}

function showStanding() {
  const latest = core?.period ? `, data to ${timeText(core.period[1])}` : "";
  const since = new Date(heardAt).toLocaleTimeString("en-GB");
  const faults = silence
    ? [`${silence} What you see is as of ${since} on your clock.`]
    : [...server.warnings, updateFailure];
  const warnings = basis.phase === "ended" ? [] : faults.filter(Boolean);
  const phase = server.phase === "catching_up" ? server.phase : basis.phase;
  if (warnings.length) showSource(`${silence ? "Disconnected" : "Warning"}${latest}`, "lost");
  else if (phase === "live" && selecting()) showSource("Paused while text is selected", "waiting");
  else showSource(PHASES[phase] + latest, { live: "live", catching_up: "waiting" }[phase]);
  const banner = document.getElementById("warnings");
  if (banner.textContent !== warnings.join("")) banner.replaceChildren(...warnings.map((text) => h("p", text)));
}

function showSource(text, standing = "") {
  const source = document.getElementById("source");
  if (source.textContent !== text) source.textContent = text;
  source.className = standing;
}
