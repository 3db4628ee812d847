// The header's search: any part of an agent's name, in either case, or the id of an alert, a notice or a case.

const MOST_MATCHES = 10;
const SHORTEST_ID = 4;
const ID_LENGTHS = { 12: "case", 16: "alert" };

function setUpSearch() {
  const [input, list] = [document.getElementById("search"), document.getElementById("matches")];
  let [matches, at] = [[], 0];
  const show = () => {
    const item = ({ address, name, about }, index) =>
      h(index === at ? "a.chosen" : "a", { href: address }, h("bdi", name), soft(about));
    const left = matches.length - MOST_MATCHES;
    const rest = matches.length
      ? left > 0 && soft(`and ${count(left)} more`)
      : soft("No agent or alert here matches that");
    list.replaceChildren(...present([matches.slice(0, MOST_MATCHES).map(item), rest]));
    list.hidden = !input.value.trim();
  };
  const close = () => {
    [input.value, matches, list.hidden] = ["", [], true];
    input.blur();
  };
  input.addEventListener("input", () => {
    [matches, at] = [matchesOf(input.value.trim().toLowerCase()), 0];
    show();
  });
  input.addEventListener("keydown", ({ key }) => {
    if (key === "Enter" && matches[at]) location.hash = matches[at].address;
    if (key === "Escape" || (key === "Enter" && matches[at])) return close();
    at = Math.max(0, Math.min(at + (key === "ArrowDown") - (key === "ArrowUp"), MOST_MATCHES - 1, matches.length - 1));
    show();
  });
  addEventListener("click", ({ target }) => target === input || close());
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea")) return;
    event.preventDefault();
    input.focus();
  });
}

function matchesOf(text) {
  const agents = matchingAgents(text).map(({ agent, alerts, windows }) => ({
    address: agentAddress(agent),
    name: agent,
    about: alerts.length ? plural(alerts.length, "alert") : plural(windows, "window"),
  }));
  const alerts = [...core.alerts, ...core.notices]
    .filter(({ id }) => text.length >= SHORTEST_ID && id.startsWith(text))
    .map((alert) => ({
      address: agentAddress(alert.agent, alert.indicators && alert),
      name: alert.id,
      about: `${alert.indicators ? "alert" : "notice"} of ${short(alert.agent)}`,
    }));
  // The server has every case, and in them alerts that this page no longer holds.
  const kind = hasCases() && !alerts.length && /^[0-9a-f]+$/.test(text) && ID_LENGTHS[text.length];
  return [
    ...agents,
    ...alerts,
    ...(kind ? [{ address: `#${kind}/${text}`, name: text, about: `look for this ${kind}` }] : []),
  ];
}

/** An exact name first. A shortened name, pasted with its "…", finds its agent too. */
function matchingAgents(text) {
  const found = core.agents.filter(({ agent }) =>
    text.split("…").every((piece) => agent.toLowerCase().includes(piece)),
  );
  return sortedWith(found, ({ agent }) => (agent.toLowerCase() === text) + agent.toLowerCase().startsWith(text));
}
