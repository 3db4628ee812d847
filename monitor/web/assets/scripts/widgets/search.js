// The header's search: any part of an agent's name, in either case.

const MOST_MATCHES = 10;

function setUpSearch() {
  const [input, list] = [document.getElementById("search"), document.getElementById("matches")];
  let [matches, at] = [[], 0];
  const show = () => {
    const item = (agent, index) => {
      const about = agent.alerts.length ? plural(agent.alerts.length, "alert") : plural(agent.windows, "window");
      return h(
        index === at ? "a.chosen" : "a",
        { href: agentAddress(agent.agent) },
        h("bdi", agent.agent),
        soft(about),
      );
    };
    const left = matches.length - MOST_MATCHES;
    const rest = matches.length ? left > 0 && soft(`and ${count(left)} more`) : soft("No agent's name contains that");
    list.replaceChildren(...present([matches.slice(0, MOST_MATCHES).map(item), rest]));
    list.hidden = !input.value.trim();
  };
  const close = () => {
    [input.value, matches, list.hidden] = ["", [], true];
    input.blur();
  };
  input.addEventListener("input", () => {
    [matches, at] = [matchingAgents(input.value), 0];
    show();
  });
  input.addEventListener("keydown", ({ key }) => {
    if (key === "Enter" && matches[at]) location.hash = agentAddress(matches[at].agent);
    if (key === "Escape" || (key === "Enter" && matches[at])) return close();
    at = Math.max(0, Math.min(at + (key === "ArrowDown") - (key === "ArrowUp"), MOST_MATCHES - 1, matches.length - 1));
    show();
  });
  addEventListener("click", ({ target }) => target === input || close());
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input) return;
    event.preventDefault();
    input.focus();
  });
}

/** An exact name first. A shortened name, pasted with its "…", finds its agent too. */
function matchingAgents(query) {
  const text = query.trim().toLowerCase();
  const found = core.agents.filter(({ agent }) =>
    text.split("…").every((piece) => agent.toLowerCase().includes(piece)),
  );
  return sortedWith(found, ({ agent }) => (agent.toLowerCase() === text) + agent.toLowerCase().startsWith(text));
}
