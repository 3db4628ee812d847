// Numbers and times as people read them. Times are milliseconds, shown in the market's zone.

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const MISSING = "–";
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const WHOLE = new Intl.NumberFormat("en");
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const PERCENT = new Intl.NumberFormat("en", {
  style: "percent",
  maximumSignificantDigits: 2,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

const count = (value) => (value == null ? null : WHOLE.format(value));
const plural = (value, word) => `${count(value)} ${word}${value === 1 ? "" : "s"}`;
const amount = (value) => (value == null ? MISSING : (Math.abs(value) < 1e5 ? THREE_DIGITS : COMPACT).format(value));
const fixed = (value) => (value == null ? MISSING : value.toFixed(2));
const percent = (value) => (value == null ? MISSING : PERCENT.format(value));
const words = (name) => name.replaceAll("_", " ");
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const most = (values) => values.reduce((top, value) => Math.max(top, value ?? top), -Infinity);
const least = (values) => values.reduce((low, value) => Math.min(low, value ?? low), Infinity);

/** A score, to the digit that the terminal gives it. */
const tenths = (value) => (value == null ? MISSING : `${(100 * value).toFixed(1)}%`);

function dayList(days) {
  if (!days?.length) return null;
  return days.length > 3 ? `${days.length} days, ${days[0]} to ${days.at(-1)}` : days.join(", ");
}

const zoneOffsets = new Map();

/** The wall clock in the market's zone, as milliseconds that `Date`'s UTC methods read. */
function local(time) {
  const quarter = Math.floor(time / (15 * MINUTE)); // Zones change their offset on quarters of an hour.
  if (!zoneOffsets.has(quarter)) {
    local.zone ??= new Intl.DateTimeFormat("en", { timeZone: core.time_zone, timeZoneName: "longOffset" });
    const [, sign, hours = 0, minutes = 0] = local.zone.format(time).match(/GMT(?:([+-])(\d+):(\d+))?/);
    zoneOffsets.set(quarter, (sign === "-" ? -1 : 1) * (hours * HOUR + minutes * MINUTE));
  }
  return time + zoneOffsets.get(quarter);
}

function dayText(time, withYear = true) {
  const date = new Date(local(time));
  return `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}${withYear ? ` ${date.getUTCFullYear()}` : ""}`;
}

const clockText = (time, seconds) => new Date(local(time)).toISOString().slice(11, seconds ? 19 : 16);
const timeText = (time) => `${dayText(time)}, ${clockText(time)}`;
const hourOfDay = (time) => (((local(time) % DAY) + DAY) % DAY) / HOUR;
const zoneText = () => (core.time_zone === "UTC" ? "UTC" : `${words(core.time_zone)} time`);

/** A short one is given to the second. */
function periodText(first, last) {
  const [from, to] = [first, last].map((time) => clockText(time, last - first <= 30 * MINUTE));
  return `${dayText(first)}, ${from} to ${dayText(first) === dayText(last) ? "" : `${dayText(last)}, `}${to}`;
}
