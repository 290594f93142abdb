// Decodes the embedded dataset (analytics/dataset.py).
// The scripts are concatenated in the order of SCRIPTS in page.py, and share one module scope.

const MS_PER_DAY = 86_400_000;
const UNCATEGORIZED = "(uncategorized)";
const NO_INDEX = -1;

async function decodeDataset(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const data = await decodeDataset(document.getElementById("data").textContent);

const getTheme = (category) => category.split(".")[0];
const categoryThemes = data.categories.map(getTheme);
const themes = [...new Set(categoryThemes)];
const sumBy = (values, getAmount) => values.reduce((total, value) => total + getAmount(value), 0);

/** Each amount's key is the name of its measure. `days` are effort days. */
function parseFact([day, repo, teams, isBot, days, activeDays, lines]) {
  return { day, repo, teams, isBot, days, active_days: activeDays, lines };
}

/** `weights` has the unit's share of each subcategory and each theme. `facts` are its activity rows. */
function parseUnit([status, model, hasIssue, quality, epic, categoryIndexes, shares, facts], unitIndex) {
  const [id, title, reason] = data.names[unitIndex] ?? [];
  const weights = new Map();
  categoryIndexes.forEach((categoryIndex, shareIndex) => {
    if (categoryIndex === NO_INDEX) return;
    const theme = categoryThemes[categoryIndex];
    weights.set(data.categories[categoryIndex], shares[shareIndex]);
    weights.set(theme, (weights.get(theme) ?? 0) + shares[shareIndex]);
  });
  if (!weights.size) weights.set(UNCATEGORIZED, 1);
  return {
    id,
    title,
    reason,
    status,
    model,
    hasIssue,
    quality,
    epic,
    weights,
    lines: sumBy(facts, (fact) => fact.at(-1)),
    detail: data.details[unitIndex],
    facts: facts.map(parseFact),
  };
}

/** Return the days since 1970-01-01, or null for null. */
const parseDay = (text) => text && Date.parse(text) / MS_PER_DAY;

function parsePeriod({ label, first_day, last_day, previous, group, incomplete_note }) {
  return {
    label,
    group,
    firstDay: parseDay(first_day),
    lastDay: parseDay(last_day),
    previous: previous && parsePeriod(previous),
    incompleteNote: incomplete_note,
  };
}

const units = data.units.map(parseUnit);
const periods = data.periods.map(parsePeriod);
const epics = new Map(data.epics.map(([id, , title, url]) => [id, { title, url }]));
