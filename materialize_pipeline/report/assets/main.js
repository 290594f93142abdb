// The filters. They are stored in the URL fragment, so that a reload or a link shows the same view.

const initialFilters = new URLSearchParams(location.hash.slice(1));
const defaultMeasure = units.some(({ facts }) => facts.some((fact) => fact[data.measure])) ? data.measure : "units";
let measure = Object.hasOwn(MEASURE_LABELS, initialFilters.get("measure"))
  ? initialFilters.get("measure")
  : defaultMeasure;

function initSelect(id, options, isVisible) {
  const select = getElement(id);
  setChildren(select, options);
  select.selectedIndex = Math.max(
    0,
    [...select.options].findIndex((option) => option.text === initialFilters.get(id)),
  );
  select.parentElement.hidden = !isVisible;
  select.onchange = renderPage;
}

function initFilters() {
  const createOption = (label, value) => new Option(label, value);
  const createPeriodOptions = (group) =>
    periods.flatMap((period, index) => (period.group === group ? createOption(period.label, index) : []));
  const createPeriodGroup = (label) =>
    label ? h("optgroup", { label }, createPeriodOptions(label)) : createPeriodOptions(label);
  const repoOptions = data.repos.map((_, repo) => createOption(formatRepo(repo), repo));
  initSelect("period", [...new Set(periods.map((period) => period.group))].map(createPeriodGroup), true);
  initSelect("team", [createOption("All", ""), data.teams.map(createOption)], data.teams.length > 0);
  initSelect("repo", [createOption("All", ""), repoOptions], data.repos.length > 1);
}

function saveFilters() {
  const selects = [...document.querySelectorAll("nav select")].filter((select) => select.selectedIndex);
  const filters = selects.map((select) => [select.id, select.selectedOptions[0].text]);
  // A sandboxed preview cannot change its URL.
  if (/^(file|https?):/.test(location.href))
    location.replace(`#${new URLSearchParams([...filters, ["measure", measure]])}`);
}

const getSelectedIndex = (id) => (getElement(id).value === "" ? undefined : Number(getElement(id).value));

function selectMeasure(value) {
  measure = value;
  renderPage();
}

function renderPage() {
  const view = {
    period: periods[getSelectedIndex("period")],
    team: getSelectedIndex("team"),
    repo: getSelectedIndex("repo"),
    measure,
  };
  const comparison = comparePeriods(view);
  renderSwitch(getElement("measure"), MEASURE_LABELS, measure, selectMeasure);
  renderHeadline(comparison);
  renderMix(comparison);
  renderTimeline(comparison);
  renderTrust(comparison);
  renderChanges(comparison);
  for (const dimension of Object.keys(BREAKDOWNS)) renderBreakdown(dimension, comparison);
  renderMethod(view);
  saveFilters();
}

initFilters();
renderPage();
document.body.classList.add("ready");
