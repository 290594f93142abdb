// The headline, and the table of the mix.

function renderHeadline(comparison) {
  const { view, current, previous, rows, isComparable } = comparison;
  const [topTheme] = themes
    .filter((theme) => current.getAmount(theme))
    .sort((a, b) => current.getAmount(b) - current.getAmount(a));
  const [changedTheme] = isComparable ? listChangedThemes(comparison) : [];
  const total = createFigure("total", current.total, (amount) => formatCount(amount, view.measure));
  const unitCount = createFigure("units", rows.length, formatUnitCount);
  const localShare = computeRatio(
    sumBy(rows, ({ unit, amount }) => (isLocalVersion(unit.model) ? amount : 0)),
    current.total,
  );
  const createShare = (theme) => createFigure(`share/${theme}`, current.getShare(theme), formatShare);
  const emptyHeading = current.total
    ? ["Nothing is categorized yet in ", total]
    : `No ${MEASURE_NOUNS[view.measure]}s of work by people here`;
  const { incompleteNote } = view.period;
  setChildren(
    getElement("headline"),
    h(
      "p.scope",
      formatScope(view),
      incompleteNote && ` · ${incompleteNote}`,
      !data.scope.length && data.repos.length === 1 && ` · ${formatRepo(0)}`,
    ),
    h("h1", topTheme ? [`${formatName(topTheme)} took `, createShare(topTheme), " of ", total] : emptyHeading),
    current.total > 0 &&
      h(
        "p.subtitle",
        changedTheme && [
          `${formatName(changedTheme)} moved most: from `,
          createFigure(`before/${changedTheme}`, previous.getShare(changedTheme), formatShare),
          ` in ${view.period.previous.label} to `,
          createShare(changedTheme),
          ". ",
        ],
        h(
          "span.screen",
          "Click any category for the work behind it, or ",
          createButton(["browse all ", unitCount], () => showUnits("All units", view)),
          ".",
        ),
      ),
    current.total > 0 && view.measure === "days" && h("p.muted.estimate", data.effort_model.description),
    data.notices.map((text) => createNotice(text)),
    createCoverageNotice(comparison),
    localShare > 0 &&
      createNotice(
        h("b", "A rough estimate. "),
        localShare > 0.9995 ? "This mix" : "Part of this mix",
        " comes from the local categorizer, not from an LLM.",
      ),
  );
}

function renderMix({ view, current, previous, getChange, hasBothPeriods }) {
  const isUsed = (category) => current.getAmount(category) || previous.getAmount(category);
  const listSubcategories = (theme) =>
    data.categories.filter((category) => getTheme(category) === theme && isUsed(category));
  const categories = [...themes.flatMap((theme) => [theme, ...listSubcategories(theme)]), UNCATEGORIZED];
  const maxShare = Math.max(
    ...categories.flatMap((category) => [current.getShare(category), previous.getShare(category)]),
  );
  const getBarWidth = (totals, category) => `${100 * computeRatio(totals.getShare(category), maxShare)}%`;
  const digits = view.measure !== "lines" && current.total < 1000 ? 1 : 0;
  const formatFixed = (amount) =>
    amount.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  const createRow = (category) =>
    h(
      category.includes(".") ? "tr.sub" : "tr.theme",
      { onclick: () => showCategory(view, category) },
      h("th", h("button.plain", !category.includes(".") && createSwatch(category), formatName(category))),
      h(
        "td.track",
        h(
          "div",
          createColorBlock("i", category, { width: getBarWidth(current, category) }),
          hasBothPeriods &&
            previous.getAmount(category) > 0 &&
            applyStyle(h("u"), { left: getBarWidth(previous, category) }),
        ),
      ),
      h("td.share", createFigure(`share/${category}`, current.getShare(category), formatShare)),
      hasBothPeriods && h("td", createFigure(`change/${category}`, getChange(category), formatPoints)),
      h("td.muted", createFigure(`amount/${category}`, current.getAmount(category), formatFixed)),
    );
  const headings = ["", "", "Share", ...(hasBothPeriods ? ["Change"] : []), MEASURE_LABELS[view.measure]];
  setChildren(
    getElement("mix"),
    createTitle(
      "The mix",
      hasBothPeriods && [h("u.mark"), `Share in ${view.period.previous.label}. Changes are in percentage points`],
    ),
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((text) => h("th", text)),
        ),
      ),
      h("tbody", categories.map(createRow)),
    ),
  );
}
