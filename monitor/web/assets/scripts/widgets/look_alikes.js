// The accounts that trade most alike.

const STRENGTH = "Strength is the share of strangers whose best match is weaker. It is not a probability.";
const LINK_COLUMNS = {
  agent: { label: "Agent", cell: (link) => agentLink(link.agent) },
  other: { label: "Look-alike", cell: (link) => agentLink(link.look_alike) },
  strength: { label: "Strength", number: true, cell: (link) => link.strength.toFixed(3) },
  likely: { label: "", cell: (link) => link.likely && h("span.pill.medium", "likely") },
  reasons: { label: "Alike in", cell: (link) => link.reasons.join("; ") || soft("nothing in particular") },
};

function linkTable(key, links, ...columns) {
  learnNames(links.flatMap((link) => [link.agent, link.look_alike]));
  return [
    table(
      key,
      links,
      columns.map((name) => LINK_COLUMNS[name]),
      { step: 5 },
    ),
    note("A link is a lead, not proof: unrelated accounts may run the same software or strategy."),
  ];
}

async function lookAlikesCard({ agent, shard }) {
  const title = "Look-alikes";
  if (ofModel()) return note(["Look-alikes are in the report of ", h("code", "monitor replay"), "."]);
  if (!core.linked) {
    const why =
      basis.phase === "replay" || !LIVE
        ? "An earlier release made these results. Replay the fills again to find them."
        : "They are found from all agents' profiles, which have not been read.";
    return card({ title }, empty("Not known", why));
  }
  const links = rowsOf((await part(`agents-${shard}`)).look_alikes ?? {}).filter((link) => link.agent === agent);
  if (!links.length)
    return card({ title }, empty("Nothing to compare", "It has too few orders, or nobody else has enough."));
  const { agents, fewest } = core.linked;
  const few = agents < fewest && ` Among fewer than ${fewest} agents, no link has any strength.`;
  const unlikely = noticesAbout(agent).some(({ kind }) => kind === "successor")
    ? [
        h("b", "No likely match by behaviour alone."),
        " The successor notice also weighs which accounts had stopped, or been escalated, when the new one began.",
      ]
    : [h("b", "No likely match."), few];
  return card(
    { title, about: `The nearest of ${plural(agents - 1, "other agent")}, over their whole histories. ${STRENGTH}` },
    !links.some((link) => link.likely) && h("p", unlikely),
    linkTable("look-alikes", links, "other", "strength", "likely", "reasons"),
  );
}

function likelyPairsCard() {
  if (!core.linked?.pairs) return null;
  const { agents, pairs } = core.linked;
  const links = rowsOf(core.linked.strongest);
  const about = `${plural(pairs, "pair")} among ${plural(agents, "agent")}, over their whole histories. ${STRENGTH}`;
  return card(
    { title: "Likely look-alikes", about },
    linkTable("pairs", links, "agent", "other", "strength", "reasons"),
    links.length < pairs && note(`This page lists the ${count(links.length)} strongest.`),
  );
}
