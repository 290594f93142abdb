// The stacked bar chart of the mix over time.

const MONTH_NAMES = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

let chart;
let chartComparison;
let chartScale = "share";
Object.assign(Chart.defaults, { animation: false, color: "#59636e", devicePixelRatio: Math.max(2, devicePixelRatio) });
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
for (const event of ["beforeprint", "afterprint"]) addEventListener(event, () => chart?.resize());

function buildMonthInterval(monthCount, formatMonth) {
  const getStart = (day, monthOffset = 0) => {
    const date = new Date(day * MS_PER_DAY);
    return (
      Date.UTC(date.getUTCFullYear(), date.getUTCMonth() - (date.getUTCMonth() % monthCount) + monthOffset) / MS_PER_DAY
    );
  };
  const formatLabel = (day) => {
    const date = new Date(day * MS_PER_DAY);
    return formatMonth(date.getUTCFullYear(), date.getUTCMonth());
  };
  return { getStart, getNext: (day) => getStart(day, monthCount), formatLabel };
}

/** Choose a day, a week from Monday, a month, a quarter or a year per bar, to keep the number of bars readable. */
function chooseInterval(dayCount) {
  if (dayCount <= 28) return { getStart: (day) => day, getNext: (day) => day + 1, formatLabel: formatDay };
  if (dayCount <= 125) {
    const getStart = (day) => day - ((new Date(day * MS_PER_DAY).getUTCDay() + 6) % 7);
    return { getStart, getNext: (day) => day + 7, formatLabel: (day) => `Week of ${formatDay(day)}` };
  }
  if (dayCount <= 740) return buildMonthInterval(1, (year, month) => `${MONTH_NAMES[month]} ${year}`);
  if (dayCount <= 3660) return buildMonthInterval(3, (year, month) => `${year} Q${month / 3 + 1}`);
  return buildMonthInterval(12, (year) => `${year}`);
}

/** Return one bar per interval, from the first activity of the previous period to the last of the current one. */
function computeBars({ view, hasBothPeriods }) {
  const range = {
    firstDay: (hasBothPeriods ? view.period.previous : view.period).firstDay,
    lastDay: view.period.lastDay,
  };
  const rows = selectRows({ ...view, period: range });
  const days = new Set(rows.flatMap(({ facts }) => facts.map(({ day }) => day)).filter((day) => day !== null));
  if (!days.size) return [];
  const [firstDay, lastDay] = [Math.min(...days), Math.max(...days)];
  const interval = chooseInterval(lastDay - firstDay + 1);
  const groupsByDay = new Map([...days].map((day) => [day, [interval.getStart(day)]]));
  const totalsByStart = aggregateByGroup(rows, view.measure, ({ day }) => groupsByDay.get(day) ?? []);
  const bars = [];
  for (let start = interval.getStart(firstDay); start <= lastDay; start = interval.getNext(start)) {
    const period = {
      label: interval.formatLabel(start),
      firstDay: Math.max(start, range.firstDay ?? start),
      lastDay: Math.min(interval.getNext(start) - 1, range.lastDay ?? Infinity),
    };
    const isPrevious = hasBothPeriods && period.lastDay < view.period.firstDay;
    bars.push({ period, totals: totalsByStart.get(start) ?? new CategoryTotals(), isPrevious });
  }
  return bars;
}

/** Create a Chart.js plugin that draws the boundary between the previous period and the current one. */
function createDividerPlugin(bars, { previous, label }) {
  const index = bars.findIndex((bar) => !bar.isPrevious);
  return {
    id: "divider",
    afterDraw({ ctx, chartArea, scales }) {
      if (index < 1) return;
      const x = (scales.x.getPixelForValue(index - 1) + scales.x.getPixelForValue(index)) / 2;
      Object.assign(ctx, {
        fillStyle: "#1f2328",
        font: `600 12px ${Chart.defaults.font.family}`,
        textBaseline: "alphabetic",
      });
      ctx.fillRect(x - 0.5, chartArea.top - 18, 1, chartArea.height + 18);
      ctx.fillText(previous.label, x - 8 - ctx.measureText(previous.label).width, chartArea.top - 7);
      ctx.fillText(label, x + 8, chartArea.top - 7);
    },
  };
}

/** The canvas equivalent of `.hatched` in page.css. It differs from every theme's color, even in grayscale. */
function createHatchPattern() {
  const context = h("canvas", { width: 6, height: 6 }).getContext("2d");
  Object.assign(context, { fillStyle: UNCATEGORIZED_COLOR, strokeStyle: "#98a1ab" });
  context.fillRect(0, 0, 6, 6);
  context.stroke(new Path2D("M0 6L6 0"));
  return context.createPattern(context.canvas, "repeat");
}

function selectScale(value) {
  chartScale = value;
  renderTimeline(chartComparison);
}

function renderTimeline(comparison) {
  chartComparison = comparison;
  const { view } = comparison;
  const showsShares = chartScale === "share";
  const bars = computeBars(comparison);
  const usedThemes = listUsedThemes(...bars.map((bar) => bar.totals));
  const buildDataset = (theme) => ({
    label: theme,
    data: bars.map(({ totals }) => (showsShares ? totals.getShare(theme) : totals.getAmount(theme))),
    backgroundColor: theme === UNCATEGORIZED ? createHatchPattern() : getColor(theme),
  });
  const formatTooltip = ({ dataIndex, datasetIndex }) => {
    const [{ totals }, theme] = [bars[dataIndex], usedThemes[datasetIndex]];
    return ` ${formatName(theme)}: ${formatShare(totals.getShare(theme))}, ${formatCount(totals.getAmount(theme), view.measure)}`;
  };
  const ticks = showsShares ? { callback: (share) => `${100 * share}%`, stepSize: 0.25 } : { maxTicksLimit: 6 };
  renderSwitch(getElement("scale"), { share: "Share", amount: "Amount" }, chartScale, selectScale);
  setChildren(
    getElement("legend"),
    usedThemes.map((theme) => h("span", createSwatch(theme), formatName(theme))),
  );
  chart?.destroy();
  chart = new Chart(document.querySelector("canvas"), {
    type: "bar",
    data: {
      labels: bars.map(({ period }) => period.label.replace("Week of ", "")),
      datasets: usedThemes.map(buildDataset),
    },
    plugins: [createDividerPlugin(bars, view.period)],
    options: {
      locale: "en",
      maintainAspectRatio: false,
      layout: { padding: { top: 18 } },
      datasets: {
        bar: { borderColor: "#fff", borderWidth: { top: 1 }, categoryPercentage: 0.92, maxBarThickness: 64 },
      },
      scales: {
        x: { stacked: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 16 } },
        y: {
          stacked: true,
          max: showsShares ? 1 : undefined,
          ticks,
          border: { display: false },
          grid: { color: "#eceef1" },
        },
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          mode: "index",
          itemSort: (a, b) => b.datasetIndex - a.datasetIndex,
          callbacks: { label: formatTooltip },
        },
      },
      onHover: (event, [segment]) => (event.native.target.style.cursor = segment ? "pointer" : ""),
      onClick: (_, [segment]) =>
        segment && showCategory({ ...view, period: bars[segment.index].period }, usedThemes[segment.datasetIndex]),
    },
  });
}
