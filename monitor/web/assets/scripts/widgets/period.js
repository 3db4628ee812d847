// What a page's figures are of, and what a reader must know before trusting them.

function periodSentence() {
  const whose = { model: "Training's windows, ", evaluation: "The evaluated windows, " }[core.kind] ?? "";
  return core.period ? `${whose}${periodText(...core.period)}, ${zoneText()}. ` : "";
}

function coverageText() {
  const unjudged = (core.coverage.warming_up ?? 0) + (core.coverage.too_quiet ?? 0);
  const blind = `${core.knows_quiet ? "" : "At least "}${plural(unjudged, "agent")} cannot be judged yet.`;
  return [periodSentence(), unjudged > 0 && h("a", { href: "#input" }, blind)];
}

function resultNotes() {
  const strays = Object.entries(core.strays);
  return [
    core.unquoted > 0 &&
      caution(
        `${plural(core.unquoted, "fill")} found no recent quote or book: check that instruments and time zones agree.`,
      ),
    strays.map(([topic, messages]) =>
      caution(`Skipped ${plural(messages, "message")} in ${topic} that no worker wrote.`),
    ),
  ];
}
