// With whom, and in what, an agent dealt around an alert, and who else changed then.

const COUNTED = { instrument: "Orders", counterparty: "Fills" };
const ORDERS_OF = { taking: "aggressive orders", making: "passive orders" };

function dealings(alert) {
  const tables = Object.keys(COUNTED).map((by) => alert[`by_${by}`]?.length > 0 && valueTable(alert, by));
  const leftOut =
    core.alerts.indexOf(alert) >= core.tabled_alerts &&
    note(["For its value by instrument and by counterparty, run ", h("code", `monitor explain ${alert.id}`), "."]);
  // An exported case holds no other agent's alerts.
  return [tables, leftOut, core.kind !== "case" && alert.instruments.some(Boolean) && othersTable(alert)];
}

function valueTable(alert, by) {
  const rows = alert[`by_${by}`];
  learnNames(present(rows.map(({ name }) => name)));
  const named = ({ name }) => {
    if (name == null) return soft("all others");
    if (by === "instrument") return h("bdi", name);
    return name === alert.agent ? [agentName(name), soft(" (itself)")] : agentLink(name);
  };
  const withShare = (label, field, format) => {
    const total = rows.every((row) => row[field] != null) && sum(rows.map((row) => row[field]));
    const share = (value) => total > 0 && h("span.share", percent(value / total));
    return {
      label,
      number: true,
      cell: (row) => (row[field] == null ? MISSING : [format(row[field]), " ", share(row[field])]),
    };
  };
  const columns = [
    { label: capital(by), cell: named },
    withShare("Value before", "before", amount),
    withShare("Value after", "after", amount),
    withShare(`${COUNTED[by]} before`, "count_before", count),
    withShare(`${COUNTED[by]} after`, "count_after", count),
  ];
  const gathered = (alert.gathered ?? []).find(({ on }) => (on === "instrument") === (by === "instrument"));
  const rowClass = ({ name }) => (gathered && name === gathered.name ? "gathered" : "");
  return h(
    "div",
    h("h3", `Value by ${by}`, soft(`, of its ${ORDERS_OF[alert.evidence] ?? "orders"}`)),
    table(`${by} ${alert.id}`, rows, columns, { rowClass }),
  );
}

/** As `analysis/together.py`. */
function changedTogether(alert) {
  const near = core.alerts.filter(
    ({ agent, since, at }) => agent !== alert.agent && since <= alert.at + HOUR && at >= alert.since - HOUR,
  );
  const shared = ({ instruments }) => instruments.filter((name) => name && alert.instruments.includes(name));
  const found = near.map((other) => ({ ...other, shared: shared(other) })).filter((other) => other.shared.length);
  return sortedWith(
    sortedWith(found, ({ id }) => id, 1),
    (other) => Math.abs(other.since - alert.since),
    1,
  );
}

function othersTable(alert) {
  const others = changedTogether(alert);
  const columns = [
    { label: "Agent", cell: (other) => h("a", { href: agentAddress(other.agent, other) }, agentName(other.agent)) },
    { label: "Severity", cell: severityPill },
    { label: "Onset", cell: (other) => h("span.tight", timeText(other.since)) },
    { label: "In", cell: (other) => h("bdi", other.shared.join(", ")) },
    { label: "Moved most", cell: (other) => other.indicators[0]?.label ?? MISSING },
  ];
  const cut = core.totals.alerts > core.alerts.length;
  return h(
    "div",
    h("h3", "Who else changed at that time in these instruments"),
    others.length
      ? table(`others ${alert.id}`, others, columns, { step: 5 })
      : h("p.soft", "No other agent on this page has such an alert."),
    cut && note(`Only the ${count(core.alerts.length)} alerts that this page holds were searched.`),
  );
}
