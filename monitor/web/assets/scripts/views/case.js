// One case: its alerts and notices as they were shown, the evidence, and its log. An exported case is this view alone.

async function caseView(id) {
  if (core.kind !== "case" && !hasCases())
    return absent("No cases here", [
      "This page only shows results. Cases are worked on with ",
      h("code", "monitor serve"),
      ".",
    ]);
  const { case: found, me } = LIVE
    ? await answer(`cases/${encodeURIComponent(id ?? "-")}`)
    : { case: await part("case") };
  if (!found)
    return absent("No such case here", ["This queue has no case ", h("code", id), ". The link may be to another one."]);
  learnNames([found.agent]);
  // The most urgent one first, and then the newest.
  const held = sortedWith(found.alerts.map(asAlert), (alert) => (alert.id === found.lead.id ? Infinity : alert.at));
  const [alerts, notices] = [held.filter((each) => !isNotice(each)), held.filter(isNotice)];
  const [shown, more] = paged(`${found.id} alerts`, alerts, LIVE ? 5 : 50);
  // The record must open even while the server cannot give today's windows.
  const agent = core.agentNamed.get(found.agent);
  const [history, messages, ratios] = await Promise.all(
    [
      historyOf(found.agent, alerts, alerts[0]),
      agent && messagesCard({ ...agent, alerts }, alerts[0]),
      agent && agentRatiosCard(agent),
    ].map((coming) => coming?.catch(() => null)),
  );
  return [
    caseLead(found),
    found.gaps?.map(note),
    stack(
      8,
      notices.length > 0 && caseNoticesCard(notices, found),
      shown.map((alert) => caseAlertCard(alert, found, history)),
      more,
    ),
    stack(4, LIVE && actionsCard(found, me), logCard(found)),
    (history || messages || ratios) &&
      note(
        `What follows is from the agent's results ${LIVE ? "as they are now" : "as they were at the export"}, which a later replay or model may have made.`,
      ),
    history && [sampleNote(history), driftHistoryCard({ ...history, linked: false }), indicatorHistoryCard(history)],
    messages,
    ratios,
  ];
}

function caseLead(found) {
  const name = h("bdi", found.agent);
  const agent = LIVE && core.agentNamed.has(found.agent) ? h("a", { href: agentAddress(found.agent) }, name) : name;
  const exported = found.exported && ` Exported by ${found.exported_by} on ${utcText(found.exported)}.`;
  const link = LIVE && h("a.button", { href: serverAddress(`cases/${found.id}/export`), download: "" }, "Export case");
  return h(
    ".lead",
    h(
      "div",
      h("h1", marketWide(found) || ["Agent ", agent]),
      h(
        "p.row",
        severityPill(found),
        found.status === "open" && h("span.pill", "open"),
        casePills(found),
        h("span", "Case ", h("code", found.id), `, opened ${utcText(found.opened)}.`, exported),
      ),
    ),
    link,
  );
}

function caseNoticesCard(notices, found) {
  const agents = new Set(notices.map(({ agent }) => agent)).size;
  const times = notices.map(({ at }) => at);
  const runs = [...new Set(notices.map(({ run }) => run))];
  return card(
    { title: plural(notices.length, "notice"), place: "notices" },
    marketWide(found) &&
      h(
        "p.sentence",
        `${plural(agents, "agent")} had such a notice from ${periodText(least(times), most(times))}, ${zoneText()}. That points to the market more than to any one of them.`,
      ),
    runs.map((run) => facts(originOf(found.runs[run]))),
    noticeList(`${found.id} notices`, notices, LIVE ? 10 : Infinity),
  );
}

/** Facts about the run that raised an alert or a notice. */
function originOf(run) {
  const files = (run.files ?? []).map(({ name, sha256 }) =>
    h("div", name, sha256 && soft(" ", h("code", `sha256 ${LIVE ? sha256.slice(0, 12) : sha256}`))),
  );
  const raiser = run.name
    ? `workers named ${run.name}, through ${run.topic ?? "their state"}`
    : run.time
      ? `a replay of ${utcText(run.time)}, by release ${run.version}`
      : "a replay";
  return [
    ["Raised by", raiser],
    [
      "Its input",
      files.length > 0 &&
        (LIVE && files.length > 3 ? [files.slice(0, 3), `and ${count(files.length - 3)} more`] : files),
    ],
  ];
}

function caseAlertCard(alert, found, history) {
  const origin = [["Model", alert.model_id && h("code", alert.model_id)], ...originOf(found.runs[alert.run])];
  const orders = found.orders?.[alert.id];
  return alertCard(alert, { key: `trend ${alert.id}`, more: origin, history }, orders && ordersTable(alert, orders));
}

function ordersTable(alert, orders) {
  const [names, rows] = [Object.keys(orders), rowsOf(orders)];
  const columns = names
    .filter((name) => name !== "agent")
    .map((name) => ({ label: words(name), cell: (row) => h("span.tight", String(row[name] ?? "")) }));
  const csv = () => saveCsv(`alert-${alert.id}.csv`, [names, ...rows.map((row) => names.map((name) => row[name]))]);
  return [
    h(
      ".row",
      h("h3", `The ${plural(rows.length, "fill")} around its onset, in UTC`),
      h("button.push", { onclick: csv }, "Export CSV"),
    ),
    table(`orders ${alert.id}`, rows, columns, { step: 10 }),
  ];
}

const LOG_TEXTS = {
  opened: ({ severity }, what) => `opened it on ${what} of ${severity} severity`,
  joined: ({ severity }, what) => `added ${what} of ${severity} severity`,
  raised: ({ severity }, what) => `added ${what} that raised it to ${severity} severity`,
  recorded: (_, what) => `recorded ${what} that is muted`,
  merged: ({ into }) => [
    "merged it into the market-wide case ",
    LIVE ? h("a", { href: caseAddress(into) }, h("code", into)) : h("code", into),
  ],
  repeated: () => "added an alert that tells again what was decided",
  noted: ({ refused, verdict }) =>
    refused ? `was too late to ${refused} it${verdict ? ` as ${verdict}` : ""}, and noted` : "noted",
  assigned: ({ owner, who }) => (owner === who ? "took it" : owner ? `gave it to ${owner}` : "left it unassigned"),
  muted: ({ until }) => `muted the agent until ${until}`,
  unmuted: () => "ended the muting",
  watched: () => "put the agent on the watch list",
  unwatched: () => "took the agent off the watch list",
  closed: ({ verdict }) => `closed it as ${verdict}`,
  reopened: () => "reopened it",
};

function logCard({ id, log, alerts }) {
  const alertIds = new Set(alerts.filter((each) => !isNotice(each)).map((alert) => alert.id));
  const told = (entry) => LOG_TEXTS[entry.action]?.(entry, alertIds.has(entry.alert) ? "an alert" : "a notice");
  const item = (entry) =>
    h(
      "li",
      h(
        "div",
        entry.via === "monitor" ? "The monitor" : h("b", h("bdi", { title: `Named by ${entry.via}` }, entry.who)),
        " ",
        told(entry) ?? entry.action,
      ),
      entry.text && h("blockquote", entry.text),
      h(".soft.small", utcText(entry.time), entry.alert && [" · ", h("code", entry.alert.replace(/\+$/, ""))]),
    );
  const [shown, more] = paged(`${id} log`, log.toReversed(), LIVE ? 30 : 1000);
  return card(
    { title: "Log", about: "The newest first. Nothing in it is ever changed." },
    h("ol.log", shown.map(item)),
    more,
  );
}
