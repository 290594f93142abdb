// Data quality indicators, the description of the method, and the sources.

const LOW_EVIDENCE_QUALITY = 0.3;
const MEASURE_DEFINITIONS = {
  days:
    "Effort days grow with the size of what each person wrote, with diminishing returns. Co-authors share them, " +
    "reviewers earn a fraction, and time logged on a ticket replaces the estimate for that person. " +
    `${data.effort_model.description} Meetings and other work that leaves no commit, review or worklog are not seen.`,
  active_days:
    "An active day is a day on which someone authored a commit, split equally among the units they touched that day. " +
    "It ignores the size of the change, reviews and logged time.",
  lines: "Lines are added plus deleted, without lock files, vendored, generated and binary files.",
  units: "A unit counts once in each period, team and repository in which it was worked on.",
};

const createTile = (figure, name, description, onclick) =>
  h("button.tile", { onclick }, h("b", figure), h("span", name), h("small", description));

function renderTrust({ view, rows, current }) {
  const computeWeightedMean = (getValue) =>
    computeRatio(
      sumBy(rows, ({ unit, amount }) => amount * (getValue(unit) ?? 0)),
      current.total,
    );
  const createShareTile = (key, name, description, getWeight) =>
    createTile(createFigure(`trust/${key}`, computeWeightedMean(getWeight), formatShare), name, description, () =>
      showUnits(name, view, getWeight),
    );
  const createCategorizer = (version) =>
    h(
      "span",
      { title: version },
      formatModel(version),
      " (",
      createFigure(
        `model/${version}`,
        computeWeightedMean((unit) => unit.model === version),
        formatShare,
      ),
      ")",
    );
  const versions = [...new Set(rows.map(({ unit }) => unit.model))].filter(Boolean).sort();
  const quality = createFigure(
    "trust/quality",
    computeWeightedMean((unit) => unit.quality),
    (value) => value.toFixed(2),
  );
  const showLowQualityUnits = () =>
    showUnits(`Thin evidence, below ${LOW_EVIDENCE_QUALITY}`, view, (unit) => unit.quality < LOW_EVIDENCE_QUALITY);
  const bots = computeBotShare(view);
  const showBotUnits = () =>
    showUnits(
      "Units by bots alone",
      { ...view, measure: bots.measure },
      (_, facts) => facts.every((fact) => fact.isBot),
      { withBots: true },
    );
  setChildren(
    getElement("trust"),
    createTitle("How far to trust it", `Shares of ${MEASURE_NOUNS[view.measure]}s`),
    h(
      "div.tiles",
      createShareTile("uncategorized", "Uncategorized", "Unclear, pending or failed", (unit) =>
        unit.weights.get(UNCATEGORIZED),
      ),
      createShareTile("stale", "Stale", "Evidence changed since", (unit) => unit.status === "stale"),
      createShareTile("overridden", "Overridden", "By a person or a rule", (unit) => unit.status === "overridden"),
      createShareTile("ticket", "Linked to a ticket", "Its unit holds an issue", (unit) => unit.hasIssue),
      createTile(quality, "Evidence quality", "Mean, from 0 to 1", showLowQualityUnits),
      createTile(
        createFigure("trust/bots", bots.share, formatShare),
        "Bots",
        `Of ${bots.measure}; not in the mix`,
        showBotUnits,
      ),
    ),
    versions.length > 0 &&
      h(
        "p.muted",
        "Categorized by ",
        versions.map((version, index) => [index > 0 && ", ", createCategorizer(version)]),
        ".",
      ),
  );
}

/** Bots have no effort days, so their share is of lines, or else of units with no activity by a person. */
function computeBotShare(view) {
  const measure = view.measure === "lines" ? "lines" : "units";
  const computeTotal = (options) => sumBy(selectRows({ ...view, measure }, options), (row) => row.amount);
  const totalWithBots = computeTotal({ withBots: true });
  return { measure, share: computeRatio(totalWithBots - computeTotal(), totalWithBots) };
}

function describeOmissions() {
  if (data.details.length === units.length) return "Nothing is left out: every unit comes with its quotes and items.";
  const namesClause = data.names.length < units.length ? ` lists ${formatAmount(data.names.length)} of them, and` : "";
  return (
    `Every figure counts all ${formatUnitCount(units.length)}. To stay small, this file${namesClause} has quotes and items for ` +
    `${formatAmount(data.details.length)}: the largest of each quarter, repository and category. ` +
    "A report for one quarter, repository or team has room for more."
  );
}

function createSourceEntry({ source, synced_at: syncedAt, notes, error }) {
  const syncTime = h("small", syncedAt ? `Synced ${formatTime(syncedAt)}` : "Never synced");
  return h(
    "li",
    h("bdi", source),
    syncTime,
    notes.map((note) => h("small", note)),
    error && createNotice(error),
  );
}

function renderMethod({ measure }) {
  const method = h(
    "div",
    h("h2", "How it is counted"),
    h(
      "p",
      "A unit is one piece of work: an issue, its pull requests and their commits. ",
      "Its effort is shared among categories by its mix, and falls on the days when the work was done. ",
      MEASURE_DEFINITIONS[measure],
    ),
    h("p", { id: "omissions" }, describeOmissions()),
    !data.teams.length && h("p", "For a table by team, list teams in ", h("code", "materialize.toml"), "."),
    h(
      "p",
      `Built ${formatTime(data.built_at)} by materialize-pipeline, whose docs/report.md gives the SQL behind each figure.`,
    ),
  );
  const sources = h("div", h("h2", "Sources"), h("ul.sources", data.sources.map(createSourceEntry)));
  setChildren(getElement("method"), h("div.columns", method, sources));
}
