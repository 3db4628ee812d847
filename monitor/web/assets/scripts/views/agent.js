// One agent: its alerts and notices, its behaviour through time, and who is like it.

async function agentView(name, alertId) {
  const agent = core.agentNamed.get(name);
  if (!agent && alertId) return alertView(alertId);
  if (!agent) return [notHere("agent", h("bdi", name)), agentsCutNote(), agentNoticesCard(name)];
  // A more urgent alert that arrives does not take the place of the one being read.
  const pinned = alertId ?? chosen(`${visit} alert`);
  const alert = agent.alerts.find(({ id }) => id === pinned) ?? (alertId ? null : agent.alerts[0]);
  choices.set(`${visit} alert`, alert?.id);
  const [history, held] = await Promise.all([historyOf(name, agent.alerts, alert), caseHolding(alertId ?? alert?.id)]);
  const top = [
    agentLead(agent),
    agentNoticesCard(name),
    (alert || alertId) && alertCards(agent, alert, alertId, held, history),
  ];
  const lookAlikes = await lookAlikesCard(agent);
  const messages = await messagesCard(agent, alert);
  const ratios = await agentRatiosCard(agent);
  // An alert's own charts come first.
  const [first, last] = !history || alert?.evidence === "messages" ? [messages] : [null, messages];
  if (!history)
    return [
      top,
      first,
      ratios,
      messages
        ? note(`Too few of its orders traded in this period for a window of ${core.window_length}.`)
        : absent("No window here", `It did not finish a window of ${core.window_length} orders in this period.`),
      lookAlikes,
    ];
  return [
    top,
    first,
    lookAlikes,
    sampleNote(history),
    !ofModel() && driftHistoryCard(history),
    dayMapCard(history),
    routineCard(history),
    indicatorHistoryCard(history),
    last,
    ratios,
    clusterIndicatorsCard(history),
  ];
}

/** An alert by its id alone. */
async function alertView(id) {
  const alert = core.alerts.find((each) => each.id === id);
  if (alert && core.agentNamed.has(alert.agent)) return agentView(alert.agent, id);
  return alert ? alertCard(alert, {}) : missingAlert(id, await caseHolding(id));
}

/** Results must show even while cases cannot be read. */
async function caseHolding(alertId) {
  if (!alertId || !hasCases()) return null;
  return answer(`cases?${new URLSearchParams({ alert: alertId })}`).then(
    ({ cases }) => cases[0],
    () => null,
  );
}

function notHere(what, name, ...more) {
  const why = catchingUp() ? " so far: earlier results are still being read. " : ". ";
  return absent(`No such ${what} here`, [`This page holds no ${what} `, name, why, more]);
}

function missingAlert(id, held) {
  const cut = core.totals.alerts > core.alerts.length ? ", or be among those that this page leaves out" : "";
  const where = held
    ? h("a", { href: caseAddress(held.id) }, "Its case keeps it as it was shown.")
    : `It may be of another period, replay or model${cut}.`;
  return notHere("alert", h("code", id), where);
}

/** What an agent's charts are drawn from; null if it has no window. */
async function historyOf(name, alerts, alert) {
  const known = core.agentNamed.get(name);
  const shard = known?.windows > 0 && (await part(`agents-${known.shard}`));
  const { agent: found, ...columns } = (shard && rowsOf(shard.windows).find((row) => row.agent === name)) || {};
  if (found == null) return null;
  const windows = windowsOf(columns);
  const inPeriod = ({ at }) => at >= core.period[0] && at <= core.period[1] + 1;
  const agent = { ...known, alerts: alerts.filter(inPeriod) };
  return {
    agent,
    alert: alert && inPeriod(alert) ? alert : null,
    windows,
    clusters: core.clusters.filter((_, at) => agent.mix[at]),
    time: new TimeAxis(daysAround(windows, agent.alerts)),
    wentBack: new Map(shard.went_back),
  };
}

const sampleNote = ({ agent, windows }) =>
  windows.length < agent.windows &&
  note(
    `Charts show a sample of ${count(windows.length)} of this agent's ${plural(agent.windows, "window")}, closer together around alerts.`,
  );

/** `start` and `number` come as steps from the window before. */
function windowsOf(columns) {
  let [start, number] = [0, 0];
  return rowsOf(columns).map((step) => ({
    ...step,
    number: (number += step.number),
    start: (start += step.start),
    end: start + step.duration,
    // One that began before the period shown is placed by its end.
    placed: start < core.period[0] ? start + step.duration : start,
  }));
}

/** The market's days from the agent's first window to its last. */
function daysAround(windows, alerts) {
  const first = least([
    ...windows.map((window) => window.start),
    ...alerts.map((alert) => alert.before?.[0] ?? alert.since),
  ]);
  const last = most([...windows.map((window) => window.end), ...alerts.map((alert) => alert.at)]);
  return core.days.filter(([from, to]) => to >= first && from <= last);
}

function agentLead(agent) {
  const seen = agent.last && ` Latest window: ${timeText(agent.last)}, ${zoneText()}, in `;
  const notices = core.notices.filter((notice) => notice.agent === agent.agent && !notice.earlier).length;
  return lead(
    ["Agent ", h("bdi", agent.agent)],
    [statusPill(agent.status), seen, agent.last && clusterLabel(agent.cluster)],
    [
      [ofModel() ? null : count(agent.alerts.length), agent.alerts.length === 1 ? "alert" : "alerts"],
      [count(notices || null), notices === 1 ? "notice" : "notices"],
      [agent.drift == null ? null : fixed(agent.drift), "latest drift"],
      [count(agent.windows), "windows"],
      [count(agent.message_windows), "message windows"],
      [count(agent.orders), `${agent.message_windows ? "traded " : ""}${ordersLabel()}`],
      [agent.passive_ratio ? amount(agent.passive_ratio) : null, "passive fills an order"],
    ],
  );
}

function alertCards(agent, alert, wantedId, held, history) {
  const others = agent.alerts.some((other) => other !== alert);
  const toCase =
    held && h("a.button", { href: caseAddress(held.id) }, held.verdict ? `Its case: ${held.verdict}` : "Open its case");
  const controls = [toCase, !others && exportButton(agent.alerts)];
  const shown = alert ? alertCard(alert, { controls, history }) : missingAlert(wantedId, held);
  return [stack(others ? 8 : 12, shown), others && alertChooser(agent, alert)];
}

function alertChooser(agent, current) {
  const columns = [
    { label: "Raised", cell: (alert) => h("a.tight", { href: agentAddress(agent.agent, alert) }, timeText(alert.at)) },
    { label: "Severity", cell: severityPill },
    { label: "Moved most", cell: (alert) => alert.indicators[0]?.label ?? MISSING },
  ];
  const rowClass = (alert) => (alert === current ? "chosen" : "");
  const list = table(
    "agent alerts",
    sortedWith(agent.alerts, (alert) => alert.at),
    columns,
    { step: 8, rowClass },
  );
  return card(
    {
      title: `This agent's ${plural(agent.alerts.length, "alert")}`,
      place: "alerts",
      span: 4,
      controls: exportButton(agent.alerts),
    },
    list,
  );
}
