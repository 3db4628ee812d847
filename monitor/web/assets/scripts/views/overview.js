// Who to look at, and why.

const TIMELINE_ROWS = 15;
/** The timeline's cell for an agent that has no cluster. */
const MESSAGES = { cell: -1, color: "#cbd3df", text: "messages, but no window of orders" };

function overviewView() {
  if (!core.totals.windows && !core.alerts.length)
    return [overviewLead(), resultNotes(), noticesCard(), timelineCard(), highestRatiosCard(), noWindows()];
  return [
    overviewLead(),
    resultNotes(),
    otherModelNote(),
    alertsCard(),
    stack(6, noticesCard(), timelineCard(), likelyPairsCard(), driftCard()),
    highestRatiosCard(),
  ];
}

function noWindows() {
  if (catchingUp()) return absent("Catching up", "Earlier results are still being read.");
  if (core.kind === "evaluation") return absent("No windows", "This evaluation scored no orders.");
  if (basis.phase === "live")
    return absent(
      "Waiting for the first window",
      `An agent appears here once it has placed ${core.window_length} orders. This page updates by itself.`,
    );
  return absent("No windows", [
    `No agent placed the ${core.window_length} orders that make a window. `,
    h("a", { href: "#input" }, "See what was read."),
  ]);
}

function otherModelNote() {
  const others = new Set(core.alerts.map((alert) => alert.model_id).filter((id) => id && id !== core.model_id));
  const text = `Some alerts came from model ${[...others].join(", ")}. Clusters' names and maps are those of model ${core.model_id}.`;
  return core.model_id && others.size > 0 && note(text);
}

function overviewLead() {
  const { totals, coverage } = core;
  const announced = core.alerts.filter((alert) => !alert.muted);
  const changed = new Set(announced.map((alert) => alert.agent)).size;
  const atLeast = totals.alerts > core.alerts.length || catchingUp() ? "At least " : "";
  const title = changed
    ? `${atLeast}${count(changed)} of ${plural(totals.agents, "agent")} changed behaviour`
    : calmTitle();
  return lead(title, coverageText(), [
    [count(announced.filter((alert) => alert.severity === "high").length), "high severity"],
    [count(totals.alerts), "alerts"],
    [count(noticeTotal() || null), noticeTotal() === 1 ? "notice" : "notices"],
    [count(coverage.watched ?? 0), "agents watched"],
    [count(totals.windows), "windows"],
    [count(totals.orders), "orders"],
  ]);
}

function calmTitle() {
  if (catchingUp()) return "Catching up";
  if (core.alerts.length) return `Only muted agents changed: ${plural(core.totals.alerts, "alert")}`;
  if (core.coverage.watched) return `No change found in ${plural(core.coverage.watched, "watched agent")}`;
  return "No agent has enough history to be judged yet";
}

function alertsCard() {
  const title = "Who to look at, and why";
  if (!core.alerts.length) {
    const why = core.coverage.watched
      ? "Every watched agent kept behaving like itself. Those closest to an alert lead the drift ranking."
      : "Agents are judged once they have some history.";
    if (catchingUp()) return card({ title, span: 6 }, empty("Catching up", "Earlier alerts are still being read."));
    return card({ title, span: 6 }, empty(basis.phase === "live" ? "No alerts so far" : "No alerts", why));
  }
  const groups = groupedBy(core.alerts, (alert) => (alert.muted ? "muted" : alert.severity));
  groups.set(
    "all",
    core.alerts.filter((alert) => !alert.muted),
  );
  const filter = chosen("severity", "all");
  const names = ["all", ...SEVERITIES, "muted"].filter((name) => groups.has(name) || name === filter);
  const order = chosen("alert order", "severe");
  const alerts =
    order === "severe" ? (groups.get(filter) ?? []) : sortedWith(groups.get(filter) ?? [], (alert) => alert.at);
  const filters = switcher(
    "severity",
    filter,
    names.map((name) => [name, `${capital(name)} ${count(groups.get(name)?.length ?? 0)}`]),
  );
  const orders = dropdown(
    "alert order",
    order,
    [
      ["severe", "Most severe first"],
      ["newest", "Newest first"],
    ],
    "Order of the alerts",
  );
  const cut = core.totals.alerts > core.alerts.length;
  return card(
    { title, span: 6, controls: exportButton(alerts) },
    h(".row", filters, h("span.push", orders)),
    cut &&
      note(
        `Of ${count(core.totals.alerts)} alerts, this page holds the ${count(core.alerts.length)} newest and most severe.`,
      ),
    alerts.length
      ? alertList(alerts)
      : filter === "all"
        ? empty("All alerts are muted", "Choose Muted to read them.")
        : empty("No alert matches the filter", `It hides ${plural(core.alerts.length, "alert")}: choose another.`),
  );
}

function timelineCard() {
  const { agents: all, cells, bin } = core.timeline;
  if (!all.length) return null;
  const rows = chosen("timeline rows", TIMELINE_ROWS);
  const agents = all.slice(0, rows);
  const time = new TimeAxis(core.days);
  const z = cells.slice(0, rows);
  const told = (cell) => (cell === MESSAGES.cell ? MESSAGES.text : clusterText(cell));
  const text = z.map((row, at) =>
    row.map((cell) => (cell == null ? "" : `<b>${plain(short(agents[at]))}</b><br>${told(cell)}`)),
  );
  const customdata = z.map((row, at) => Array(row.length).fill(agentAddress(agents[at])));
  const sends = z.some((row) => row.includes(MESSAGES.cell));
  const heat = {
    type: "heatmap",
    z,
    text,
    customdata,
    x0: bin / 2,
    dx: bin,
    ygap: 4,
    hoverinfo: "text",
    hoverongaps: false,
    ...clusterScale(sends ? [MESSAGES.color] : []),
  };
  const alerts = agents.flatMap((name) => core.agentNamed.get(name).alerts);
  const marks = alertMarks(
    alerts,
    (alert) => time.position(alert.at),
    (alert) => agents.indexOf(alert.agent),
  );
  const names = {
    tickvals: agents.map((_, at) => at),
    ticktext: agents.map((name) => `${plain(short(name))} `),
    tickfont: { color: INK },
  };
  const yaxis = axis("agent", { ...names, range: [agents.length - 0.5, -0.5], showgrid: false });
  const controls =
    all.length > TIMELINE_ROWS &&
    switcher("timeline rows", rows, [
      [TIMELINE_ROWS, `Top ${TIMELINE_ROWS}`],
      [Infinity, `Top ${all.length}`],
    ]);
  const about = `Agents with alerts or notices first, then the busiest. Colour is the cluster. Click to open. ${zoomHint()}`;
  return card(
    { title: "Behaviour over time", about, controls },
    time.chart(
      "timeline",
      62 + 18 * agents.length,
      [heat, ...marks],
      { yaxis },
      { on: { click: followPoint }, inset: 140 },
    ),
    clusterLegend(
      core.clusters,
      sends && h("span.cluster", h("i", { style: `background: ${MESSAGES.color}` }, "\u00a0"), MESSAGES.text),
      markLegend(),
    ),
    core.totals.kept_windows < core.totals.windows &&
      note(
        `Drawn from a sample: ${count(core.totals.kept_windows)} of ${plural(core.totals.windows, "window")}. Counts are exact.`,
      ),
  );
}

function driftCard() {
  const judged = core.agents.filter((agent) => agent.drift != null);
  const about = "Drift is how far an agent has moved from its own past. The tick, at 1, is the alert threshold.";
  const ranking = table("drift", judged, agentColumns("agent", "drift", "meter", "peak", "alerts", "cluster"), {
    step: 8,
    sort: "Latest drift",
  });
  return card(
    { title: "Agents ranked by drift", about },
    judged.length ? ranking : empty("Nobody to rank yet", "Drift needs some history."),
  );
}
