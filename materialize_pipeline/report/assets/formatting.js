// Formats names and numbers as text.

const ROUNDING_EPSILON = 1e-9; // Makes halves round up regardless of summation order, as in the terminal.
const MEASURE_LABELS = { days: "Effort days", active_days: "Active days", lines: "Lines", units: "Units" };
const MEASURE_NOUNS = { days: "effort day", active_days: "active day", lines: "line", units: "unit" };

function formatName(category) {
  const name = category === UNCATEGORIZED ? "uncategorized" : category.split(".").at(-1).replaceAll("_", " ");
  return name[0].toUpperCase() + name.slice(1);
}

const formatFullName = (category) => category.split(".").map(formatName).join(" › ");
const shortenId = (id) => id.replace(/(@[0-9a-f]{10})[0-9a-f]+$/, "$1");
const isLocalVersion = (version) => version.startsWith("local@");
const formatModel = (version) => (isLocalVersion(version) ? "the local categorizer" : version.replace(/@[^@]*$/, ""));
const formatDay = (day) => new Date(day * MS_PER_DAY).toISOString().slice(0, 10);
const formatTime = (time) => `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`;
const formatTeam = (team) => data.teams[team] ?? "In no team";
const formatRepo = (repo) => data.repos[repo] || "No repository";
const formatEpic = (epic) => (epic ? epics.get(epic)?.title || epic : "In no epic");
const quoteShellArgument = (text) => (/^\w[\w./@#-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function formatScope({ period, team, repo, epic }) {
  const filters = [
    [team, formatTeam],
    [repo, formatRepo],
    [epic, formatEpic],
  ].filter(([value]) => value !== undefined);
  return [period.label, ...data.scope, ...filters.map(([value, format]) => format(value))].join(" · ");
}

function formatAmount(amount) {
  const maximumFractionDigits = amount >= 100 ? 0 : amount >= 1 ? 1 : 2;
  return amount > 0 && amount < 0.005 ? "<0.01" : amount.toLocaleString("en", { maximumFractionDigits });
}

function formatCount(amount, measure) {
  const number = formatAmount(amount);
  return `${number} ${MEASURE_NOUNS[measure]}${number === "1" ? "" : "s"}`;
}

const formatUnitCount = (count) => formatCount(count, "units");
const formatShare = (share) =>
  share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share + ROUNDING_EPSILON).toFixed(1)}%`;

/** Format a change of share as signed percentage points. */
function formatPoints(change, digits = 1) {
  const magnitude = (Math.abs(100 * change) + ROUNDING_EPSILON).toFixed(digits);
  return Number(magnitude) ? (change > 0 ? "+" : "−") + magnitude : magnitude;
}
