// A line chart of five-second statistics intervals, with a table of the same data.

import { getRoundStep, getTicks, getTimeStep, toPercentLength } from "./axis.js";
import { renderEmptyState, renderPanel, renderTable } from "./components.js";
import { h, svg } from "./dom.js";
import { LOCAL_TIME_ZONE, MINUTE, NO_VALUE, formatNumber, formatTime } from "./format.js";

/**
 * One line of a chart.
 * @typedef {object} Series
 * @property {string} name
 * @property {Tone} tone
 * @property {(interval: StatsInterval) => number | null} getValue Returns null if `interval` has no
 *   sample.
 */

/**
 * @typedef {object} ChartConfig
 * @property {string} title
 * @property {string} unit
 * @property {number} minStep The smallest step between ticks of the value axis.
 * @property {Series[]} series
 */

/** One pattern per series, so that colour is not the only distinction. */
const DASH_PATTERNS = ["none", "6 4", "1 4"];

/**
 * Returns SVG path data for `points`. A null leaves a gap, and an isolated point is drawn as a dot.
 * @param {([number, number] | null)[]} points
 */
function buildPathData(points) {
  return points
    .map((point, index) => {
      if (!point) return "";
      return points[index - 1] ? `L${point}` : `M${point}h0`;
    })
    .join("");
}

/** @param {Series[]} series */
function renderLegend(series) {
  return h(
    "ul",
    { class: "legend" },
    series.map(({ name, tone }, index) =>
      h(
        "li",
        {},
        svg(
          "svg",
          { width: 22, height: 8, "aria-hidden": "true" },
          svg("path", {
            class: `series ${tone}`,
            d: "M1 4h20",
            "stroke-dasharray": DASH_PATTERNS[index],
          }),
        ),
        name,
      ),
    ),
  );
}

/**
 * Renders a panel that plots each series of `config` over `intervals`.
 * @param {ChartConfig} config
 * @param {StatsInterval[]} intervals
 */
export function renderChart({ title, unit, minStep, series }, intervals) {
  const times = intervals.map(({ at }) => Date.parse(at));
  const end = times.at(-1);
  if (end === undefined)
    return renderPanel(
      title,
      null,
      renderEmptyState("No data yet", "Each point covers five seconds."),
    );
  const start = Math.min(...times, end - MINUTE);
  const peaks = series.map(({ getValue }) =>
    Math.max(0, ...intervals.map((interval) => getValue(interval) ?? 0)),
  );
  const valueStep = getRoundStep(Math.max(minStep, Math.max(...peaks) / 4));
  const axisMax = valueStep * Math.max(2, Math.ceil(Math.max(...peaks) / valueStep));
  const scaleX = (/** @type {number} */ at) => (at - start) / (end - start);
  const scaleY = (/** @type {number} */ value) => 1 - value / axisMax;
  const timeStepMs = getTimeStep((end - start) / 5);
  const summary = series
    .map(({ name }, index) => `${name} peaked at ${formatNumber(peaks[index] ?? 0)}`)
    .join(", ");

  const plot = svg(
    "svg",
    { class: "plot", role: "img", "aria-label": `${title}, in ${unit}. ${summary}.` },
    getTicks(0, axisMax, valueStep).map((value) => [
      svg("line", {
        class: "grid-line",
        x1: 0,
        x2: "100%",
        y1: toPercentLength(scaleY(value)),
        y2: toPercentLength(scaleY(value)),
      }),
      svg(
        "text",
        { x: -8, y: toPercentLength(scaleY(value)), dy: 4, "text-anchor": "end" },
        formatNumber(value),
      ),
    ]),
    getTicks(start, end, timeStepMs).map((at) =>
      svg(
        "text",
        { x: toPercentLength(scaleX(at)), y: "100%", dy: 18, "text-anchor": "middle" },
        formatTime(at, LOCAL_TIME_ZONE, timeStepMs < MINUTE ? "second" : "minute"),
      ),
    ),
    svg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
      series.map(({ tone, getValue }, index) => {
        const pathData = buildPathData(
          intervals.map((interval) => {
            const sample = getValue(interval);
            return sample === null ? null : [scaleX(Date.parse(interval.at)), scaleY(sample)];
          }),
        );
        return svg("path", {
          class: `series ${tone}`,
          d: pathData,
          "stroke-dasharray": DASH_PATTERNS[index],
        });
      }),
    ),
  );

  const dataTable = renderTable(title, [...intervals].reverse(), ({ at }) => at, [
    ["Time", ({ at }) => formatTime(at, LOCAL_TIME_ZONE, "second")],
    ...series.map(
      ({ name, getValue }) =>
        /** @type {import("./components.js").Column<StatsInterval>} */ ([
          name,
          (interval) => {
            const sample = getValue(interval);
            return sample === null ? NO_VALUE : formatNumber(sample);
          },
          "number",
        ]),
    ),
  ]);
  return renderPanel(
    title,
    renderLegend(series),
    h("div", { class: "chart" }, plot),
    h("details", { class: "chart-data" }, h("summary", {}, "Show data"), dataTable),
  );
}
