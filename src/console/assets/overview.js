// The overview page: order statistics for the chain and for each store.

import { toPercentLength } from "./axis.js";
import { renderChart } from "./chart.js";
import {
  renderBadge,
  renderCaption,
  renderDescriptionList,
  renderEmptyState,
  renderLink,
  renderPageHeader,
  renderPanel,
  renderTable,
} from "./components.js";
import { h, svg, updateChildren } from "./dom.js";
import {
  LOCAL_TIME_ZONE,
  SECOND,
  formatCount,
  formatNumber,
  formatPercent,
  formatSeconds,
  formatTime,
  sum,
} from "./format.js";
import { PLACED_STATUSES, RATES, STATUSES } from "./labels.js";
import { startPolling } from "./polling.js";
import { buildBoardUrl, buildSearchUrl } from "./routes.js";
import { isReadOnly } from "./session.js";

/** A store's rate is highlighted at or above this value. */
const HIGH_RATE_THRESHOLD = 0.1;

/** @param {number | null} seconds In seconds. */
const toMilliseconds = (seconds) => (seconds === null ? null : seconds * SECOND);

/** @type {import("./chart.js").ChartConfig[]} */
const CHARTS = [
  {
    title: "Orders per 5 seconds",
    unit: "orders",
    minStep: 1,
    series: [
      { name: "Placed", tone: "info", getValue: (interval) => interval.placed },
      { name: "Completed", tone: "success", getValue: (interval) => interval.completed },
      { name: "Lost", tone: "error", getValue: (interval) => interval.lost },
    ],
  },
  {
    title: "Latency, p99 (ms)",
    unit: "milliseconds",
    minStep: 0.1,
    series: [
      {
        name: "Command",
        tone: "active",
        getValue: (interval) => toMilliseconds(interval.command_p99_seconds),
      },
      {
        name: "Log sync",
        tone: "warning",
        getValue: (interval) => toMilliseconds(interval.sync_p99_seconds),
      },
    ],
  },
];

/** @param {OrderStats} stats */
const countOpenOrders = ({ open }) => sum(Object.values(open));

/** @param {Stats} stats */
function renderKeyMetrics(stats) {
  const { placed = 0, completed = 0 } = stats.last_hour;
  const metrics = [
    [
      "Open orders",
      formatNumber(countOpenOrders(stats)),
      `at ${formatCount(stats.store_count, "store")}`,
    ],
    ["Placed", formatNumber(placed), "in the last hour"],
    ["Completed", formatNumber(completed), "in the last hour"],
    ...RATES.map(({ rate, name, caption }) => [name, formatPercent(stats.rates[rate]), caption]),
  ];
  return h(
    "dl",
    { class: "key-metrics" },
    metrics.map(([name, value, caption]) =>
      h("div", {}, h("dt", {}, name), h("dd", {}, h("strong", {}, value), renderCaption(caption))),
    ),
  );
}

/** @param {Stats} stats */
function renderStatusPanel({ open, dwell_seconds: dwell }) {
  const maxCount = Math.max(1, ...Object.values(open));
  /** @param {Status} status */
  const renderBar = (status) =>
    svg(
      "svg",
      { class: `meter ${STATUSES[status].tone}`, "aria-hidden": "true" },
      svg("rect", {
        width: toPercentLength((open[status] ?? 0) / maxCount),
        height: "100%",
        rx: 2,
      }),
    );
  return renderPanel(
    "Open orders",
    "Time in each status, since the server started",
    renderTable(
      "Open orders by status",
      PLACED_STATUSES.filter((status) => STATUSES[status].isOpen),
      String,
      [
        [
          "Status",
          (status) => renderLink(buildSearchUrl({ status }), STATUSES[status].name),
          "nowrap",
        ],
        ["Now", (status) => formatNumber(open[status] ?? 0), "number"],
        ["Relative", renderBar, "wide"],
        ["p50", (status) => formatSeconds(dwell[status]?.p50), "number"],
        ["p90", (status) => formatSeconds(dwell[status]?.p90), "number"],
      ],
    ),
  );
}

/** @param {Stats} stats */
function renderCartPanel({ carts }) {
  return renderPanel(
    "Carts",
    "Since the server started",
    renderDescriptionList([
      ["Created", formatNumber(carts.created)],
      ["Checked out", formatNumber(carts.checked_out)],
      ["Merged at sign-in", formatNumber(carts.merged)],
      ["Sold out at checkout", formatNumber(carts.sold_out_at_checkout)],
      ["Expired", formatNumber(carts.expired)],
      ["Total in the archive", formatNumber(carts.stored)],
    ]),
  );
}

/** @param {StoreStats} store */
function renderStoreState({ breaker_open, paused }) {
  if (breaker_open) return renderBadge("error", "Breaker open");
  return paused ? renderBadge("warning", "Paused") : h("span", { class: "muted" }, "Normal");
}

/** @param {number | null} rate */
function renderRate(rate) {
  return (rate ?? 0) >= HIGH_RATE_THRESHOLD
    ? h(
        "strong",
        { class: "text-error", title: `${formatPercent(HIGH_RATE_THRESHOLD)} or more` },
        `▲ ${formatPercent(rate)}`,
      )
    : formatPercent(rate);
}

/** @param {Stats} stats */
function renderStorePanel({ stores, store_count }) {
  if (store_count === 0)
    return renderPanel(
      "Stores",
      null,
      renderEmptyState("No stores yet", "Add one with store.put."),
    );
  const sortLabel = "Most orders lost first";
  return renderPanel(
    "Stores",
    stores.length < store_count
      ? [
          `${sortLabel}: ${stores.length} of ${formatNumber(store_count)}. `,
          renderLink("#/board", "Find a store"),
        ]
      : sortLabel,
    renderTable("Stores", stores, (store) => store.store_id, [
      ["Store", (store) => renderLink(buildBoardUrl(store.store_id), store.name), "row-title"],
      ["State", renderStoreState, "nowrap"],
      ["Open", (store) => formatNumber(countOpenOrders(store)), "number"],
      ["Placed", (store) => formatNumber(store.last_hour.placed ?? 0), "number"],
      ...RATES.map(
        ({ rate, name }) =>
          /** @type {import("./components.js").Column<StoreStats>} */ ([
            name,
            (store) => renderRate(store.rates[rate]),
            "number",
          ]),
      ),
    ]),
  );
}

/**
 * Shows the overview page in `context.root`.
 * @param {PageContext} context
 */
export function showOverviewPage(context) {
  startPolling(context, "stats", 2 * SECOND, (/** @type {Stats} */ stats) =>
    updateChildren(
      context.root,
      renderPageHeader(
        "Overview",
        `Counts and rates cover the last hour, starting no earlier than ${formatTime(stats.since, LOCAL_TIME_ZONE, "full")}`,
      ),
      renderKeyMetrics(stats),
      h(
        "div",
        { class: "two-column", "data-key": "charts" },
        CHARTS.map((config) => renderChart(config, stats.series)),
      ),
      renderStorePanel(stats),
      h(
        "div",
        { class: "two-column with-sidebar" },
        renderStatusPanel(stats),
        !isReadOnly() && renderCartPanel(stats),
      ),
    ),
  );
}
