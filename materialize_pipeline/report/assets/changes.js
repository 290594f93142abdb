// The themes whose shares changed most, and the units that contributed to each change.

const MAX_CHANGE_CARDS = 3;
const MAX_CARD_UNITS = 5;
const MIN_VISIBLE_CHANGE = 0.0005;

/** Return the themes whose share changed, largest change first. */
function listChangedThemes({ getChange }) {
  const getMagnitude = (theme) => Math.abs(getChange(theme));
  return themes
    .filter((theme) => getMagnitude(theme) >= MIN_VISIBLE_CHANGE)
    .sort((a, b) => getMagnitude(b) - getMagnitude(a));
}

function createCoverageNotice({ view, current, previous, hasBothPeriods, isComparable }) {
  return (
    hasBothPeriods &&
    !isComparable &&
    createNotice(
      h("b", "Read the changes with care. "),
      createFigure(`from/${UNCATEGORIZED}`, previous.getShare(UNCATEGORIZED), formatShare),
      ` of ${view.period.previous.label} is uncategorized, against `,
      createFigure(`to/${UNCATEGORIZED}`, current.getShare(UNCATEGORIZED), formatShare),
      ` of ${view.period.label}.`,
    )
  );
}

/** If the period has no previous period, as for all time, compare its latest complete quarter or month instead. */
function chooseComparison(selected) {
  if (selected.view.period.previous) return selected;
  const findLatest = (group) =>
    periods.find((period) => period.group === group && period.previous && !period.incompleteNote);
  const candidates = [findLatest("Quarters"), findLatest("Months")].filter(Boolean);
  return (
    candidates
      .map((period) => comparePeriods({ ...selected.view, period }))
      .find((comparison) => comparison.hasBothPeriods) ?? selected
  );
}

function createChangeCard(comparison, theme) {
  const { view, rows, previousRows, current, previous } = comparison;
  const change = comparison.getChange(theme);
  const countUnits = (periodRows) => periodRows.filter(({ unit }) => unit.weights.get(theme)).length;
  const contributions = computeContributions(comparison, theme).filter(
    ({ unit, size }) => unit.id && size * change > 0,
  );
  const createContribution = ({ unit, size }) =>
    h(
      "li",
      createButton(
        h("bdi", unit.title || shortenId(unit.id)),
        () => showContributions(comparison, theme, unit),
        unit.title,
      ),
      createFigure(`contribution/${theme}/${unit.id}`, size, (value) => formatPoints(value, 2)),
    );
  return h(
    "article",
    h(
      "h3",
      createSwatch(theme),
      formatName(theme),
      h("b", createFigure(`moved/${theme}`, change, formatPoints), " points"),
    ),
    h(
      "p.muted",
      createFigure(`from/${theme}`, previous.getShare(theme), formatShare),
      " → ",
      createFigure(`to/${theme}`, current.getShare(theme), formatShare),
      ", in ",
      createFigure(`from-units/${theme}`, countUnits(previousRows), formatAmount),
      " → ",
      createFigure(`to-units/${theme}`, countUnits(rows), formatUnitCount),
    ),
    h(
      "small",
      change > 0 ? `Added most in ${view.period.label}` : `Ended or shrank most after ${view.period.previous.label}`,
    ),
    h("ol", contributions.slice(0, MAX_CARD_UNITS).map(createContribution)),
    h(
      "p.screen",
      createButton("All units behind this change", () => showContributions(comparison, theme)),
    ),
  );
}

function renderChanges(selected) {
  const comparison = chooseComparison(selected);
  const { view, current, previous, hasBothPeriods } = comparison;
  if (!hasBothPeriods) return setChildren(getElement("changes"));
  const cards = listChangedThemes(comparison)
    .slice(0, MAX_CHANGE_CARDS)
    .map((theme) => createChangeCard(comparison, theme));
  setChildren(
    getElement("changes"),
    createTitle(
      `What changed from ${view.period.previous.label} to ${view.period.label}`,
      createFigure("from/total", previous.total, formatAmount),
      " → ",
      createFigure("to/total", current.total, (total) => formatCount(total, view.measure)),
    ),
    comparison !== selected && createCoverageNotice(comparison),
    cards.length ? h("div.cards", cards) : h("p.muted", "No theme's share has changed."),
  );
}
