// The tables by team, repository and epic.

const INITIAL_GROUP_LIMIT = 12;
const GROUP_LIMIT_INCREMENT = 200;

const BREAKDOWNS = {
  team: {
    heading: "By team",
    getGroups: getTeams,
    formatGroup: formatTeam,
    aside: "Work counts in every team that it belongs to",
  },
  repo: { heading: "By repository", getGroups: ({ repo }) => [repo], formatGroup: formatRepo },
  epic: { heading: "By epic", getGroups: (_, unit) => [unit.epic], formatGroup: formatEpic },
};

/** True for the group of the work that has no team or no epic. */
const isUnassigned = (group) => group === NO_INDEX || group === "";

function createStackedBar(totals) {
  return h(
    "div.strip",
    listUsedThemes(totals).map((theme) => createColorBlock("i", theme, { flexGrow: totals.getShare(theme) })),
  );
}

function renderBreakdown(dimension, comparison, limit = INITIAL_GROUP_LIMIT) {
  const { view, rows, previousRows, hasBothPeriods } = comparison;
  const { heading, getGroups, formatGroup, aside } = BREAKDOWNS[dimension];
  const currentByGroup = aggregateByGroup(rows, view.measure, getGroups);
  const previousByGroup = aggregateByGroup(previousRows, view.measure, getGroups);
  const getCurrent = (group) => currentByGroup.get(group) ?? new CategoryTotals();
  const getPrevious = (group) => previousByGroup.get(group) ?? new CategoryTotals();
  const getSortKey = (group) => (dimension === "team" ? group : -getCurrent(group).total);
  const groups = [...new Set([...currentByGroup.keys(), ...previousByGroup.keys()])]
    .filter((group) => getCurrent(group).total || getPrevious(group).total)
    .filter((group) => view[dimension] === undefined || view[dimension] === group)
    .sort((a, b) => isUnassigned(a) - isUnassigned(b) || getSortKey(a) - getSortKey(b));
  const section = getElement(`${dimension}s`);
  if (groups.every(isUnassigned) || (dimension === "repo" && groups.length === 1)) return setChildren(section);

  const usedThemes = listUsedThemes(comparison.current, comparison.previous);
  const createRow = (group) => {
    const [current, previous, label] = [getCurrent(group), getPrevious(group), formatGroup(group)];
    const groupView = { ...view, [dimension]: group };
    const key = `${dimension}/${dimension === "epic" ? group : label}`;
    const createCell = (theme) => {
      const share = current.getShare(theme);
      const figures = [
        createFigure(`${key}/share/${theme}`, share, formatShare),
        previous.total > 0 &&
          h("small", createFigure(`${key}/change/${theme}`, share - previous.getShare(theme), formatPoints)),
      ];
      return h("td", current.total > 0 && createButton(figures, () => showCategory(groupView, theme)));
    };
    return h(
      "tr",
      h(
        "th",
        createButton(h("bdi", label), () => showUnits(label, groupView)),
        dimension === "epic" && group && h("small", createLink(group, epics.get(group)?.url)),
      ),
      h(
        "td",
        createFigure(`${key}/total`, current.total, formatAmount),
        hasBothPeriods && h("small", "was ", createFigure(`${key}/before`, previous.total, formatAmount)),
      ),
      h("td.stacks", createStackedBar(current), hasBothPeriods && createStackedBar(previous)),
      usedThemes.map(createCell),
    );
  };
  const visibleGroups = groups.filter((group, index) => index < limit || isUnassigned(group));
  const hiddenCount = groups.length - visibleGroups.length;
  const showMore = () => renderBreakdown(dimension, comparison, limit + GROUP_LIMIT_INCREMENT);
  const barsHeading = hasBothPeriods ? `${view.period.label}, and below it ${view.period.previous.label}` : "Mix";
  const headings = [
    h("th"),
    h("th", MEASURE_LABELS[view.measure]),
    h("th.stacks", barsHeading),
    usedThemes.map((theme) => h("th", createSwatch(theme), formatName(theme))),
  ];
  setChildren(
    section,
    createTitle(heading, aside),
    h("div.wide", h("table.breakdown", h("thead", h("tr", headings)), h("tbody", visibleGroups.map(createRow)))),
    hiddenCount > 0 && h("p", createButton(`${formatAmount(hiddenCount)} more are not shown`, showMore)),
  );
}
