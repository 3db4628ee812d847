// The queue of cases, and what was decided.

const CASES_A_PAGE = 40;
const CASE_FILTERS = ["severity", "since", "until", "instrument", "owner", "watched"];

const caseChoice = (name, fallback = "") => chosen(`cases ${name}`, fallback);
const queryOf = (names) => Object.fromEntries(names.map((name) => [name, caseChoice(name)]));

async function casesView() {
  const [status, limit] = [caseChoice("status", "open"), caseChoice("limit", CASES_A_PAGE)];
  const period = new URLSearchParams({ since: caseChoice("decided since"), until: caseChoice("decided until") });
  const [queue, decided] = await Promise.all([
    answer(`cases?${new URLSearchParams({ ...queryOf([...CASE_FILTERS, "newest"]), status, limit })}`),
    answer(`decisions?${period}`),
  ]);
  learnNames([...queue.cases, ...queue.cases.map(({ lead }) => lead), ...decided.latest].map(({ agent }) => agent));
  const open = queue.totals.open ?? 0;
  const title = open ? plural(open, "open case") : catchingUp() ? "Catching up" : "No open cases";
  return [
    lead(title, coverageText(), [
      [count(queue.totals.closed ?? 0), "closed"],
      [count(core.totals.alerts), "alerts in this period"],
      [count(core.coverage.watched ?? 0), "agents watched"],
    ]),
    resultNotes(),
    queueCard(queue, status, limit),
    stack(4, decisionsCard(decided, period)),
  ];
}

function queueCard(queue, status, limit) {
  const statuses = ["open", "closed", "muted"].filter(
    (name) => name !== "muted" || queue.totals.muted || status === name,
  );
  const label = (name) => [name, `${capital(name)} ${count(queue.matching[name] ?? 0)}`];
  const orders = [
    ["", "Most urgent first"],
    ["true", "Newest first"],
  ];
  const controls = [
    switcher("cases status", status, statuses.map(label)),
    dropdown("cases newest", caseChoice("newest"), orders, "Order of the cases"),
  ];
  const left = (queue.matching[status] ?? 0) - queue.cases.length;
  const onclick = () => choose("cases limit", limit + 4 * CASES_A_PAGE);
  const more =
    limit < queue.most
      ? h("button.more", { onclick }, `Show more (${count(left)} left)`)
      : note(`${count(left)} more: narrow the filter.`);
  return card(
    { title: "The queue", span: 8, controls },
    caseFilters(queue),
    queue.cases.length ? h(".cases", queue.cases.map(caseItem)) : emptyQueue(queue, status),
    left > 0 && more,
  );
}

function emptyQueue({ totals }, status) {
  const clear = () => {
    for (const name of CASE_FILTERS) choices.delete(`cases ${name}`);
    render();
  };
  const hidden = totals[status] ?? 0;
  if (hidden)
    return empty("No case matches the filter", [
      `It hides ${plural(hidden, `${status} case`)}. `,
      h("button", { onclick: clear }, "Clear it"),
    ]);
  if (catchingUp()) return empty("Catching up", "Earlier alerts are still being read.");
  return empty(`No ${status} cases`, status === "open" && "The next alert or notice opens one.");
}

function caseFilters({ owners, instruments, me }) {
  const menu = (name, label, options) => dropdown(`cases ${name}`, caseChoice(name), options, label);
  const people = [...new Set([me, ...owners, caseChoice("owner")])].filter((name) => name && name !== "-");
  return h(
    ".row.filters",
    menu("severity", "Severity", [
      ["", "Any severity"],
      ["medium", "Medium or high"],
      ["high", "High only"],
    ]),
    menu("owner", "Owner", [
      ["", "Any owner"],
      ["-", "Unassigned"],
      ...people.map((name) => [name, name === me ? "Mine" : name]),
    ]),
    menu("watched", "Watch list", [
      ["", "All agents"],
      ["true", "Watch list"],
    ]),
    field("cases instrument", "Instrument", { list: "instruments", placeholder: "Instrument", size: 12 }),
    h(
      "datalist",
      { id: "instruments" },
      instruments.map((value) => h("option", { value })),
    ),
    dayRange("cases ", "Alerts"),
  );
}

const dayRange = (key, what) =>
  h(
    "span.row.soft.small",
    `${what} from`,
    field(`${key}since`, `${what} from`, { type: "date" }),
    "to",
    field(`${key}until`, `${what} until`, { type: "date" }),
  );

function caseItem(found) {
  const alert = asAlert(found.lead);
  const [alerts, notices] = [found.alert_count - found.notice_count, found.notice_count];
  const about = [
    timeText(alert.at),
    isNotice(alert) && !marketWide(found) && alert.kind,
    found.alert_count > 1 && alerts > 0 && plural(alerts, "alert"),
    found.alert_count > 1 && notices > 0 && plural(notices, "notice"),
    Date.parse(found.latest) > alert.at && `the latest ${timeText(Date.parse(found.latest))}`,
    found.notes.length > 0 && plural(found.notes.length, "note"),
  ];
  const head = [
    severityPill(found),
    h("span.agent", marketWide(found) || ["Agent ", agentName(found.agent)]),
    h("span.soft.small", about.filter(Boolean).join(" · ")),
    h("span.row.push", casePills(found)),
  ];
  const address = caseAddress(found.id);
  return h(
    "a.alert",
    { href: address, "data-place": address },
    h(".words", h(".row", head), h("p", marketWide(found) && soft("Among them: "), sentence(alert))),
    thumbnail(alert),
  );
}

function decisionsCard({ total, noise, latest }, period) {
  const shares = [
    {
      label: "Kind",
      cell: ({ kind }) => (kind === "all" ? h("b", "All cases") : capital(KINDS[kind] ?? kind)),
    },
    numberColumn("Closed", (row) => row.closed),
    numberColumn("Noise", (row) => row.noise_share, percent),
    { label: "", cell: (row) => meter(row.noise_share) },
  ];
  const recent = [
    { label: "Agent", cell: (row) => h("a", { href: caseAddress(row.case) }, marketWide(row) || agentName(row.agent)) },
    { label: "Verdict", cell: (row) => [verdictPill(row.verdict), row.reopened && soft(" reopened")] },
    { label: "By", cell: (row) => h("bdi", row.who) },
  ];
  const controls =
    total > 0 && h("a.button", { href: serverAddress(`decisions.csv?${period}`), download: "" }, "Export decisions");
  return card(
    { title: "Decisions", controls, about: "By the day of deciding, in UTC. Reopened cases are not in the shares." },
    dayRange("cases decided ", "Decided"),
    total
      ? [
          noise.length > 0 && table("noise", noise, shares),
          h("h3", "The latest"),
          table("decisions", latest, recent, { step: 8 }),
        ]
      : empty("None in this period", "Closing a case records who decided what, and why."),
  );
}
