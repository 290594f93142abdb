// Filters and aggregates units. Tests hold each figure equal to its SQL in docs/report.md.
// A view is a period, a measure, and optional team, repo and epic filters.

const computeRatio = (numerator, denominator) => (denominator ? numerator / denominator : 0);
const getTeams = (fact) => (fact.teams.length ? fact.teams : [NO_INDEX]);

/** A null `day` is only in the period that has no bounds. */
function containsDay({ firstDay, lastDay }, day) {
  if (day === null) return firstDay === null && lastDay === null;
  return (firstDay === null || day >= firstDay) && (lastDay === null || day <= lastDay);
}

function buildRow(unit, facts, measure) {
  return { unit, facts, amount: measure === "units" ? 1 : sumBy(facts, (fact) => fact[measure]) };
}

/** Return one row for each unit that has facts in the view. */
function selectRows({ period, measure, team, repo, epic }, { withBots = false } = {}) {
  const isSelected = (fact) =>
    (withBots || !fact.isBot) &&
    containsDay(period, fact.day) &&
    (repo === undefined || fact.repo === repo) &&
    (team === undefined || getTeams(fact).includes(team));
  const rows = [];
  for (const unit of period ? units : []) {
    const facts = epic === undefined || unit.epic === epic ? unit.facts.filter(isSelected) : [];
    if (facts.length) rows.push(buildRow(unit, facts, measure));
  }
  return rows;
}

/** Sort by descending `direction * size`. Many units have exactly one active day, so lines break ties. */
const sortBySize = (rows, direction = 1) =>
  rows.sort((a, b) => Math.round(1e9 * direction * (b.size - a.size)) || b.unit.lines - a.unit.lines);

/** The total amount of some rows, and their amount in each theme and subcategory. */
class CategoryTotals {
  total = 0;
  amounts = new Map();

  constructor(rows = []) {
    rows.forEach((row) => this.add(row));
  }

  add({ unit, amount }) {
    this.total += amount;
    unit.weights.forEach((weight, category) => this.amounts.set(category, this.getAmount(category) + amount * weight));
  }

  getAmount(category) {
    return this.amounts.get(category) ?? 0;
  }

  getShare(category) {
    return computeRatio(this.getAmount(category), this.total);
  }
}

/** Return CategoryTotals by group. A fact may be in several groups, and a unit counts once in each. */
function aggregateByGroup(rows, measure, getGroups) {
  const totalsByGroup = new Map();
  for (const { unit, facts } of rows) {
    const factsByGroup = new Map();
    for (const fact of facts) {
      for (const group of getGroups(fact, unit)) factsByGroup.get(group)?.push(fact) ?? factsByGroup.set(group, [fact]);
    }
    for (const [group, groupFacts] of factsByGroup) {
      if (!totalsByGroup.has(group)) totalsByGroup.set(group, new CategoryTotals());
      totalsByGroup.get(group).add(buildRow(unit, groupFacts, measure));
    }
  }
  return totalsByGroup;
}

/** Compare the view's period with its previous period. `isComparable` mirrors `compute_change` in summary.py. */
function comparePeriods(view) {
  const [rows, previousRows] = [selectRows(view), selectRows({ ...view, period: view.period.previous })];
  const [current, previous] = [new CategoryTotals(rows), new CategoryTotals(previousRows)];
  const getChange = (category) => current.getShare(category) - previous.getShare(category);
  const hasBothPeriods = current.total > 0 && previous.total > 0;
  const isComparable = hasBothPeriods && Math.abs(getChange(UNCATEGORIZED)) <= data.max_coverage_gap;
  return { view, rows, previousRows, current, previous, getChange, hasBothPeriods, isComparable };
}

/** Return each unit's contribution to the change of a category's share, largest first. They sum to the change. */
function computeContributions({ rows, previousRows, current, previous, getChange }, category) {
  const contributions = new Map();
  for (const [periodRows, scale] of [
    [rows, 1 / current.total],
    [previousRows, -1 / previous.total],
  ]) {
    for (const { unit, amount } of periodRows) {
      const weight = unit.weights.get(category);
      if (weight) contributions.set(unit, (contributions.get(unit) ?? 0) + amount * weight * scale);
    }
  }
  return sortBySize(
    [...contributions].map(([unit, size]) => ({ unit, size })),
    Math.sign(getChange(category)) || 1,
  );
}

/** Return the themes that have an amount in any of `totalsList`, in taxonomy order. */
const listUsedThemes = (...totalsList) =>
  [...themes, UNCATEGORIZED].filter((theme) => totalsList.some((totals) => totals.getAmount(theme)));
