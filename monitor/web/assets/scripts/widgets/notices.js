// Notices: facts about an agent, apart from its alerts. `core.notices` comes sorted, the newest first.

const NOTICE_KINDS = ["successor", "silence", "loss", "liquidation", "order_to_trade"];

const isNotice = (finding) => finding.type === "notice";
const noticeTotal = () => sum(Object.values(core.totals.notices));

/** Its own, and those that call another account its successor. */
const noticesAbout = (name) => core.notices.filter(({ agent, related }) => agent === name || related === name);

function noticeItem(notice) {
  const head = [
    severityPill(notice),
    h("b", capital(words(notice.kind))),
    h("span", agentLink(notice.agent), notice.related != null && [soft(" like "), agentLink(notice.related)]),
    h("span.soft.small", timeText(notice.at), notice.earlier && " · of an earlier replay"),
    h("code.soft.small.push", notice.id),
  ];
  return h(".alert.notice", h(".words", h(".row", head), h("p", sentence(notice))));
}

function noticeList(key, notices, step) {
  learnNames(present(notices.flatMap(({ agent, related }) => [agent, related])));
  const [shown, more] = paged(key, notices, step);
  return h(".notices", shown.map(noticeItem), more);
}

const noticesCutNote = () => core.notices_cut && note("This page holds only the newest notices of each kind.");

function agentNoticesCard(name) {
  const notices = noticesAbout(name);
  if (!notices.length) return noticesCutNote();
  return card({ title: "Notices" }, noticesCutNote(), noticeList(`notices of ${name}`, notices, 5));
}

/** One of each kind leads, so that a crash's liquidations hide nothing else. */
function noticesCard() {
  if (!noticeTotal()) return null;
  const byKind = groupedBy(
    sortedWith(
      core.notices.filter((notice) => !notice.earlier),
      ({ muted, severity }) => (muted ? SEVERITIES.length : SEVERITIES.indexOf(severity)),
      1,
    ),
    (notice) => notice.kind,
  );
  const kinds = NOTICE_KINDS.filter((kind) => byKind.has(kind));
  const kind = kinds.find((each) => each === chosen("notice kind")) ?? "all";
  const ranked = (kind === "all" ? kinds : [kind]).flatMap((each) => [...byKind.get(each).entries()]);
  const notices = sortedWith(ranked, ([rank]) => rank, 1).map(([, notice]) => notice);
  const options = [
    ["all", `All ${count(noticeTotal())}`],
    ...kinds.map((each) => [each, `${capital(each)} ${count(core.totals.notices[each])}`]),
  ];
  return card(
    { title: "Notices", controls: switcher("notice kind", kind, options) },
    noticesCutNote(),
    noticeList(`notices ${kind}`, notices, NOTICE_KINDS.length),
  );
}
