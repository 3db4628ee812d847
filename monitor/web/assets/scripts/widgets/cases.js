// A case's labels, and the controls that act on it.

const VERDICTS = {
  escalated: "Passed on for investigation or a report",
  explained: "A real change with an innocent cause",
  noise: "No change that matters",
};

const caseAddress = (id) => `#case/${encodeURIComponent(id)}`;
const verdictPill = (verdict) => h(`span.pill.${verdict}`, verdict);
const utcText = (iso) => `${new Date(iso).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** The title of a market-wide case, whose `agent` is no agent. */
const marketWide = ({ agent }) => Object.hasOwn(core.market_wide, agent) && core.market_wide[agent];

function casePills({ status, verdict, owner, watched, muted_until, merged_into }) {
  return [
    verdict && verdictPill(verdict),
    merged_into && h("span.pill", { title: "Its notices are in a market-wide case" }, "merged"),
    (muted_until || (status === "muted" && !merged_into)) &&
      h("span.pill", muted_until ? `muted until ${muted_until}` : "muted"),
    watched && h("span.pill", "watch list"),
    owner && h("span.pill.owner", { title: "Its owner" }, h("bdi", owner)),
  ];
}

function actionsCard(found, me) {
  const title = found.status === "closed" ? "Decided" : "Decide";
  if (!me)
    return card(
      { title },
      empty("You may only read", "The shared token names nobody. To act on a case, use your own."),
    );
  const text = kept(`${found.id} note`, "textarea", {
    rows: 4,
    "aria-label": "Note",
    placeholder: "A note, or the reason for your decision",
  });
  const owner = kept(`${found.id} owner`, "input", { "aria-label": "Assign to", placeholder: "A colleague", size: 12 });
  const until = kept(`${found.id} until`, "input", { "aria-label": "Mute until", type: "date" });
  /** `action` is read at the click, and `used` is emptied once the server has it. */
  const button = (label, action, used, hint) =>
    h("button", { onclick: () => send(found, action(), used), title: hint }, label);
  const withNote = (label, action, hint) => button(label, () => ({ ...action, note: text.value }), text, hint);
  const close = ([verdict, hint]) =>
    withNote(capital(verdict), { action: "close", verdict, seen: found.alert_count }, hint);
  const refusal = chosen(`${found.id} refusal`);
  return card(
    { title, about: ["You act as ", h("bdi", me), "."] },
    text,
    refusal && h("p.refusal", { role: "alert" }, capital(refusal)),
    h(
      ".row",
      withNote("Add note", { action: "note" }),
      found.status !== "open" && withNote("Reopen", { action: "reopen" }),
    ),
    found.status !== "closed" && h(".row.verdicts", soft("Close as"), Object.entries(VERDICTS).map(close)),
    h(
      ".row",
      found.owner === me
        ? button("Give up", () => ({ action: "assign", owner: "" }))
        : button("Take", () => ({ action: "take" })),
      owner,
      button(
        "Assign",
        () => (owner.value.trim() ? { action: "assign", owner: owner.value } : "write whom to assign it to"),
        owner,
      ),
    ),
    !marketWide(found) &&
      h(
        ".row",
        until,
        button(
          "Mute until",
          () => (until.value ? { action: "mute", until: until.value } : "choose the last muted day"),
          until,
        ),
        found.muted_until && button("Unmute", () => ({ action: "mute", until: null })),
      ),
    !marketWide(found) &&
      h(
        ".row",
        button(found.watched ? "Take off the watch list" : "Put on the watch list", () => ({
          action: "watch",
          watched: !found.watched,
        })),
      ),
  );
}

let sending = false;

/** `action` may instead be text that says what is missing. */
async function send(found, action, used) {
  if (sending) return; // A double click is one action.
  let refusal = typeof action === "string" ? action : null;
  sending = true;
  try {
    if (!refusal) await fetched(`cases/${found.id}`, { send: action });
    if (!refusal && used) used.value = "";
  } catch (error) {
    refusal = error.status ? error.message : `${error.message} Look in the log for whether this was saved.`;
  }
  // Without a server, drawing anew would put an error in the place of the reader's text.
  if (!refusal || !silence) answers.clear();
  choices.set(`${found.id} refusal`, refusal);
  await render();
  sending = false;
}
