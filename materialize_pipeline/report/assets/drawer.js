// The dialog that lists the units of a figure, and the evidence of each unit.

const PAGE_SIZE = 40;
const STATUS_NOTES = {
  stale: "The evidence has changed, and this is the earlier answer.",
  unclear: "The evidence does not say what kind of work this was.",
  pending: "Not categorized yet.",
  failed: "Categorizing failed.",
};

const drawer = getElement("drawer");
drawer.addEventListener("click", (event) => event.target === drawer && drawer.close());

/** List the units of `view` for which `getWeight` is not zero, largest first. `options` are those of selectRows. */
function showUnits(heading, view, getWeight = () => 1, options = {}) {
  const rows = selectRows(view, options)
    .filter(({ unit, facts }) => getWeight(unit, facts))
    .map(({ unit, facts, amount }) => ({ unit, size: amount * getWeight(unit, facts) }));
  const total = createFigure(
    "list/total",
    sumBy(rows, (row) => row.size),
    (amount) => formatCount(amount, view.measure),
  );
  const unitCount = createFigure("list/units", rows.length, formatUnitCount);
  const description = [formatScope(view), ": ", total, " from ", unitCount];
  showList(heading, description, sortBySize(rows), { column: MEASURE_LABELS[view.measure], format: formatAmount });
}

function showCategory(view, category) {
  showUnits(formatFullName(category), view, (unit) => unit.weights.get(category));
}

function showContributions(comparison, category, expandedUnit) {
  const { period } = comparison.view;
  const points = formatPoints(comparison.getChange(category));
  const description = `${points} points from ${period.previous.label} to ${period.label}. The units' points add up to that.`;
  const options = { column: "Points", format: (size) => formatPoints(size, 2), expandedUnit };
  showList(`What moved ${formatName(category)}`, description, computeContributions(comparison, category), options);
}

function showList(heading, description, rows, { column, format, expandedUnit }) {
  const list = h("div.units");
  const namedRows = rows.filter(({ unit }) => unit.id);
  const unnamedCount = rows.length - namedRows.length;
  const searchInput = h("input", {
    type: "search",
    placeholder: "Search titles and ids",
    ariaLabel: "Search titles and ids",
  });
  const renderRows = (limit) => {
    const query = searchInput.value.trim().toLowerCase();
    const matches = namedRows.filter(({ unit }) => !query || `${unit.id} ${unit.title}`.toLowerCase().includes(query));
    const hiddenCount = matches.length - limit;
    setChildren(
      list,
      matches.slice(0, limit).map((row) => createUnitEntry(row, format, row.unit === expandedUnit)),
      !matches.length && h("p.muted", "No unit matches."),
      hiddenCount > 0 &&
        h(
          "p",
          createButton(`Show more (${formatAmount(hiddenCount)} left)`, () => renderRows(limit + 5 * PAGE_SIZE)),
        ),
      unnamedCount > 0 &&
        h("p.muted", `${formatUnitCount(unnamedCount)} more are counted, but this file has no room to list them.`),
    );
  };
  searchInput.oninput = () => renderRows(PAGE_SIZE);
  renderRows(PAGE_SIZE);
  const closeButton = h("button.close", { onclick: () => drawer.close(), ariaLabel: "Close" }, "×");
  const columns = h("div.headings", searchInput, h("small", "Mix"), h("small", column));
  const header = h("header", h("div.title", h("h2", heading), closeButton), h("p.muted", description), columns);
  setChildren(drawer, h("div", header, list));
  drawer.showModal();
  drawer.scrollTop = 0;
}

/** The evidence is created when the entry is first expanded. */
function createUnitEntry({ unit, size }, format, open) {
  const subtitle = h("small", h("bdi", shortenId(unit.id)), unit.status !== "ok" && h("span.tag", unit.status));
  const name = h("span", h("bdi.name", unit.title || shortenId(unit.id)), subtitle);
  const unitThemes = [...themes, UNCATEGORIZED].filter((theme) => unit.weights.has(theme));
  const strip = h(
    "span.strip",
    unitThemes.map((theme) => createColorBlock("i", theme, { flexGrow: unit.weights.get(theme) })),
  );
  const entry = h(
    "details",
    { open },
    h("summary", name, strip, h("b", createFigure(`unit/${unit.id}`, size, format))),
  );
  entry.ontoggle = () => entry.children.length === 1 && entry.append(createEvidence(unit));
  return entry;
}

function createEvidence(unit) {
  const mix = [...unit.weights].filter(([category]) => category.includes(".")).sort((a, b) => b[1] - a[1]);
  const createLegendEntry = ([category, weight]) =>
    h("span", createSwatch(category), `${formatFullName(category)} `, h("b", formatShare(weight)));
  return h(
    "div.evidence",
    h("p.legend", mix.map(createLegendEntry)),
    h("p.muted", `${describeDecision(unit)} Evidence quality ${unit.quality.toFixed(2)}.`),
    unit.detail
      ? [createQuotes(unit.detail), createItems(unit.detail)]
      : h("p", "This file has no room for its quotes and items."),
    h(
      "p.muted",
      "In a terminal: ",
      h("code", `materialize-pipeline explain ${quoteShellArgument(shortenId(unit.id))}`),
    ),
  );
}

function describeDecision({ status, model, reason }) {
  if (status === "overridden") return `Decided by ${reason.startsWith("rule") ? "the" : "an"} ${shortenId(reason)}.`;
  return [model && `Answered by ${formatModel(model)} (${model}).`, STATUS_NOTES[status], reason]
    .filter(Boolean)
    .join(" ");
}

function createQuotes({ quotes, items }) {
  const urlsById = new Map(items.map(([id, , , url]) => [id, url]));
  const createQuote = ([id, text]) =>
    h("blockquote", h("bdi", text), " ", h("small", createLink(shortenId(id), urlsById.get(id))));
  return quotes.length > 0 && [h("h4", "Quotes"), quotes.map(createQuote)];
}

function createItems({ items }) {
  const createItem = ([id, kind, title, url, links]) =>
    h(
      "li",
      h("span.tag", kind === "pr" ? "PR" : kind),
      h("span", createLink(shortenId(id), url), " ", h("bdi", title), h("small", links.join("; "))),
    );
  return [h("h4", "Items"), h("ul.items", items.map(createItem))];
}
