// The kinds of behaviour, and who shows them.

const SHARE_ROWS = 30;
const BARS_ON_A_PHONE = 12;
// From Paul Tol's colours. None is among those of the first seven clusters.
const AGENT_COLOURS = ["#332288", "#cc6677", "#117733", "#ddcc77", "#882255", "#44aa99", "#999933", "#aa4499"];

async function clustersView() {
  if (!core.totals.windows) return noWindows();
  const study = await part("clusters");
  const about = `${periodSentence()}Windows of ${core.window_length} orders that the model finds alike form a cluster, which is named for what sets it apart.`;
  const sampled =
    study.sample < core.totals.windows &&
    note(
      `Ratings and quartiles come from a random ${count(study.sample)} of the ${count(core.totals.windows)} windows.`,
    );
  const busiest = sortedWith(
    core.agents.filter((agent) => agent.windows),
    (agent) => agent.windows,
  ).slice(0, SHARE_ROWS);
  return [
    lead(`${plural(core.clusters.length, "kind")} of behaviour`, about),
    card(
      {
        title: "Ratings",
        about: "Each cluster's median, rated among all windows: + low, ++ middle, +++ high.",
      },
      ratingsTable(study),
      abbreviations(),
      absentIndicators(),
      sampled,
    ),
    membersCard(),
    planeCard(study.plane),
    sharesCard(busiest),
    card(
      {
        title: "Indicators per cluster",
        about: "Boxes run from the lower to the upper quartile, with the median inside.",
      },
      quartileBoxes(study),
      clusterLegend(),
    ),
    passiveCard(),
  ];
}

function ratingsTable(study) {
  const ratings = rowsOf(study.ratings);
  const sizes = new Map(study.sizes.map((size) => [size.cluster, size]));
  const rated = (indicator) => ({
    label: [indicatorName(indicator), h("br"), h("small", indicator.unit)],
    brief: capital(indicator.label),
    cell: (number) => {
      const found = ratings.find((row) => row.cluster === number && row.indicator === indicator.name);
      return found
        ? h(
            "span.rated",
            h("span.rating", { "data-rating": found.rating }, found.rating),
            soft(valueText(indicator, found.median)),
          )
        : MISSING;
    },
  });
  const showMembers = async (number) => {
    choices.set("members", number);
    await render();
    document.querySelector("[data-place=Members]").scrollIntoView({ block: "center" });
  };
  const members = (number) =>
    h("button.link", { onclick: () => showMembers(number), title: "List them" }, count(sizes.get(number)?.agents ?? 0));
  return table(
    "ratings",
    core.clusters,
    [
      { label: "Cluster", cell: (number) => clusterLabel(number) },
      {
        ...numberColumn("Windows", (number) => (sizes.get(number)?.windows ?? 0) / core.totals.windows, percent),
        brief: "Windows",
      },
      { label: "Agents", brief: "Agents", number: true, cell: members },
      ...core.indicators.map(rated),
    ],
    { step: Infinity, style: "ratings" },
  );
}

function membersCard() {
  const number = core.clusters.find((each) => each === chosen("members")) ?? core.clusters[0];
  const held = (agent) => agent.mix?.[core.clusters.indexOf(number)] ?? 0;
  const columns = [
    AGENT_COLUMNS.agent,
    numberColumn("Windows in it", held),
    numberColumn("Share of its windows", (agent) => held(agent) / agent.windows, percent),
    ...agentColumns("mix", "cluster", ...(ofModel() ? [] : ["alerts"])),
  ];
  const options = core.clusters.map((each) => [each, `${each} · ${clusterName(each)}`]);
  const members = core.agents.filter(held);
  return card(
    {
      title: "Members",
      about: "The agents with a window in this cluster.",
      controls: dropdown("members", number, options, "Cluster"),
    },
    members.length
      ? table("members", members, columns, { step: 8, sort: "Windows in it" })
      : empty("None", "No window of this period is in it."),
    agentsCutNote(),
  );
}

function quartileBoxes(study) {
  const quartiles = groupedBy(rowsOf(study.quartiles), (row) => row.indicator);
  const box = (name, number) => {
    const row = quartiles.get(name)?.find(({ cluster }) => cluster === number);
    return row ? { x: [String(number)], q1: [row.q25], median: [row.median], q3: [row.q75] } : {};
  };
  return indicatorBoxes(
    "boxes",
    core.clusters,
    box,
    (name) => quartiles.get(name)?.flatMap((row) => [row.q25, row.q75]) ?? [],
  );
}

function planeCard(plane) {
  const title = "Map of behaviour (t-SNE)";
  if (!plane)
    return card({ title, span: 7 }, empty("No map", "It needs the model, trained with clusters.tsne_windows above 0."));
  const points = rowsOf(plane);
  const byAgent = groupedBy(points, (point) => point.agent);
  learnNames(byAgent.keys());
  const ranked = sortedWith([...byAgent.keys()], (name) => byAgent.get(name).length);
  const colouring = chosen("colour by", "cluster");
  const single = ranked.find((name) => name === chosen("plane agent")) ?? null;
  const coloured = single == null ? ranked.slice(0, AGENT_COLOURS.length) : [single];
  const agentColor = (name) => AGENT_COLOURS[coloured.indexOf(name)] ?? "#dde2e9";
  const color = (point) => (colouring === "cluster" ? clusterColor(point.cluster) : agentColor(point.agent));
  const drawn = colouring === "cluster" ? points : sortedWith(points, (point) => coloured.includes(point.agent), 1);
  const text = drawn.map((point) => `<b>${plain(short(point.agent))}</b><br>${clusterText(point.cluster)}`);
  const trace = dots(
    drawn.map((point) => point.x),
    drawn.map((point) => point.y),
    { color: drawn.map(color), size: 5, opacity: 0.8 },
    text,
  );
  const bare = (name) => axis(`t-SNE ${name} (no unit)`, { showticklabels: false, showgrid: false });
  const customdata = drawn.map((point) => agentAddress(point.agent));
  const swatch = (name) =>
    h("span.cluster", h("i", { style: `background: ${agentColor(name)}` }, "\u00a0"), agentLink(name));
  const agents = [
    [null, `The ${Math.min(AGENT_COLOURS.length, ranked.length)} busiest`],
    ...ranked.slice(0, 300).map((name) => [name, short(name)]),
  ];
  const controls = [
    colouring === "agent" && dropdown("plane agent", single, agents, "Agents to colour"),
    switcher("colour by", colouring, [
      ["cluster", "By cluster"],
      ["agent", "By agent"],
    ]),
  ];
  return card(
    { title, span: 7, controls, about: "A dot is a window, and near dots behave alike. Click one to open its agent." },
    chart("plane", 520, [{ ...trace, customdata }], { xaxis: bare(1), yaxis: bare(2) }, { click: followPoint }),
    colouring === "cluster"
      ? clusterLegend()
      : h(".row.legend", coloured.map(swatch), "Here colours stand for agents; others are grey."),
    points.length < core.totals.windows &&
      note(`A random ${count(points.length)} of the ${count(core.totals.windows)} windows.`),
  );
}

function agentAxis(agents, title) {
  return axis(title, {
    tickvals: agents.map((_, at) => at),
    ticktext: agents.map(({ agent }) => `${plain(short(agent))} `),
    showgrid: false,
  });
}

const busiestNote = (shown) =>
  shown.length < core.totals.agents &&
  h("p.note", `The ${shown.length} busiest agents. `, h("a", { href: "#agents" }, "See all."));

function sharesCard(agents) {
  const customdata = agents.map(({ agent }) => agentAddress(agent));
  const bars = (number, at) => {
    const x = agents.map((agent) => agent.mix[at] / agent.windows);
    const hovertext = x.map((share) => `${clusterText(number)}<br><b>${percent(share)}</b>`);
    return {
      type: "bar",
      orientation: "h",
      x,
      customdata,
      hovertext,
      hoverinfo: "text",
      marker: { color: clusterColor(number) },
    };
  };
  const yaxis = { ...agentAxis(agents, "agent"), range: [agents.length - 0.5, -0.5] };
  const layout = {
    barmode: "stack",
    bargap: 0.25,
    xaxis: axis("share of the agent's windows", { tickformat: ".0%", range: [0, 1] }),
    yaxis,
  };
  const picture = chart("shares", Math.min(560, 70 + 30 * agents.length), core.clusters.map(bars), layout, {
    click: followPoint,
  });
  return card(
    { title: "Agents by cluster", about: "One colour is one steady strategy.", span: 5 },
    picture,
    busiestNote(agents),
  );
}

function passiveCard() {
  const title = "Passive to aggressive ratio";
  const pure = core.agents.filter((agent) => agent.orders === 0).length;
  const makers =
    pure > 0 && note(`${plural(pure, "agent")} with only passive fills, and so no ratio, can be found under Agents.`);
  const ranked = sortedWith(core.agents.filter(passiveRatio), passiveRatio);
  if (!ranked.length)
    return card({ title }, empty("No ratios", "No agent here has both passive fills and aggressive orders."), makers);
  const agents = ranked.slice(0, narrow() ? BARS_ON_A_PHONE : SHARE_ROWS);
  const hovertext = agents.map(
    (agent) =>
      `<b>${plain(short(agent.agent))}</b><br>${amount(agent.passive_ratio)} passive fills an order${agent.orders ? `, over ${count(agent.orders)} ${ordersLabel()}` : ""}`,
  );
  const customdata = agents.map(({ agent }) => agentAddress(agent));
  const bars = {
    type: "bar",
    y: agents.map(passiveRatio),
    customdata,
    hovertext,
    hoverinfo: "text",
    marker: { color: SLATE },
  };
  const picture = chart(
    "passive",
    260,
    [bars],
    { xaxis: agentAxis(agents, "agent"), yaxis: axis("passive fills an aggressive order", scaleFor(bars.y)) },
    { click: followPoint },
  );
  return card(
    { title, about: "A high ratio marks a market maker, and one near zero a pure taker." },
    picture,
    agents.length < ranked.length && note(`The ${agents.length} highest of ${count(ranked.length)}.`),
    makers,
  );
}
