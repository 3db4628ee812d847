// One agent's messages through time. It needs no fill.

/** Null if the agent has no message window. */
async function messagesCard(agent, alert) {
  // On a live page the shard may be newer than `core`, which then has no days for its windows.
  if (!agent.message_windows) return null;
  const shard = await part(`agents-${agent.shard}`);
  const { agent: found, ...columns } = rowsOf(shard.messages).find((row) => row.agent === agent.agent) ?? {};
  if (found == null) return null;
  const windows = rowsOf(columns);
  const alerts = agent.alerts.filter(({ at }) => at >= core.period[0] && at <= core.period[1] + 1);
  const shown = alerts.includes(alert) ? alert : null;
  const time = new TimeAxis(daysAround(windows, alerts));
  const shapes = onsetBands({ agent: { alerts }, alert: shown, time });
  const picture = (measure) =>
    h("div", h(".row", indicatorTitle(measure)), messageChart(windows, measure, time, shapes));
  const size = core.message_window_length;
  const shading = shown ? " The alert's period before is shaded grey, and the red line is its onset." : "";
  const about = `A dot is a window of ${size} order events, red where its score is over the threshold. Times are ${zoneText()}. ${zoomHint()}${shading}`;
  return card(
    { title: "Messages over time", about },
    multiples(380, core.message_measures.map(picture)),
    windows.length < agent.message_windows &&
      note(
        `Charts show a sample of ${count(windows.length)} of this agent's ${plural(agent.message_windows, "message window")}, spread in time and closer together around alerts.`,
      ),
  );
}

function messageChart(windows, measure, time, shapes) {
  const value = (window) => window[measure.name];
  const known = windows.filter((window) => value(window) != null);
  if (!known.length) return note(NOTHING_TO_MEASURE[measure.name] ?? "No window has a message.");
  // A log axis has no place for a life of zero.
  const height = (window) => (measure.name === "life" ? value(window) || 0.001 : value(window));
  const text = (window) => `<b>${valueText(measure, value(window))}</b><br>${periodText(window.start, window.end)}`;
  const x = (window) => time.position(window.end);
  const drawn = (some, marker) => dots(some.map(x), some.map(height), marker, some.map(text));
  const loud = known.filter(({ score }) => score >= 1);
  const traces = [drawn(known, { color: SLATE, size: 4 }), drawn(loud, { color: ALARM, size: 8 })];
  const yaxis = { ...indicatorAxis(measure, traces[0].y), ...(isShare(measure) && { range: [-0.05, 1.05] }) };
  return time.chart(`messages ${measure.name}`, 185, traces, { shapes, yaxis }, { titled: false });
}

const NOTHING_TO_MEASURE = {
  message_rate: "Each window's events share one time stamp.",
  cancel_share: "No window has a new order.",
  life: "No window has the cancellation of an order that was seen placed.",
  messages_per_fill: "No window has a fill.",
};
