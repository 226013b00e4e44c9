// Renders an order's steps as a chart with a linear time axis, and as a table.

import { getTicks, getTimeStep, toPercentLength } from "./axis.js";
import { renderBadge, renderCaption, renderStatusBadge, renderTable } from "./components.js";
import { h, svg } from "./dom.js";
import { formatExactDuration, formatRoundedDuration, formatTime } from "./format.js";
import { STATUSES } from "./labels.js";
import { describeStep, isFailedCommand, isOutageTimeout } from "./order_history.js";
import { renderNote } from "./order_lines.js";
import { getServerTime } from "./session.js";

/** @typedef {import("./order_history.js").Step} Step */

const DOT = "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0";
const DIAMOND = "M0-6.5 6.5 0 0 6.5-6.5 0z";
const CROSS = "M-6-4-4-6 0-2 4-6 6-4 2 0 6 4 4 6 0 2-4 6-6 4-2 0z";
const SQUARE = "M-5-5h10v10h-10z";

/** @type {{name: string, tone: Tone, shape: string, matches: (attempt: TimelineEntry | FailedCommand) => boolean}[]} */
const MARKERS = [
  {
    name: "Payments",
    tone: "success",
    shape: DOT,
    matches: (attempt) => !isFailedCommand(attempt) && attempt.cause === "payment.approve",
  },
  {
    name: "Refunds",
    tone: "active",
    shape: DIAMOND,
    matches: (attempt) =>
      !isFailedCommand(attempt) &&
      (attempt.cause.startsWith("refund.") ||
        (attempt.to === "REFUND_IN_PROGRESS" && attempt.from !== attempt.to)),
  },
  { name: "Failed commands", tone: "error", shape: CROSS, matches: isFailedCommand },
];

/**
 * Returns the period that the order spent in each status. `until` is null for the current status.
 * @param {Step[]} steps
 */
function getStatusPeriods(steps) {
  const transitions = steps.flatMap(({ attempt, at }) =>
    isFailedCommand(attempt) || attempt.from === attempt.to
      ? []
      : [{ status: attempt.to, from: at }],
  );
  return transitions.map((transition, index) => ({
    ...transition,
    until: transitions[index + 1]?.from ?? null,
  }));
}

/**
 * Renders a lane for each status period of `order`, and for each type of marker in `steps`.
 * @param {Order} order
 * @param {Step[]} steps
 */
export function renderTimelineChart(order, steps) {
  const times = steps.map(({ at }) => at);
  const start = Math.min(...times);
  const end = Math.max(...times, start + 1, STATUSES[order.status].isOpen ? getServerTime() : 0);
  const scaleX = (/** @type {number} */ at) => toPercentLength((at - start) / (end - start));
  const ticks = getTicks(0, end - start, getTimeStep((end - start) / 6));
  /**
   * @param {string} className
   * @param {number} at
   */
  const renderVerticalLine = (className, at) =>
    svg("line", { class: className, x1: scaleX(at), x2: scaleX(at), y1: 0, y2: "100%" });
  /**
   * @param {string} shape
   * @param {number} at
   * @param {string} title
   */
  const renderMarker = (shape, at, title) =>
    svg(
      "svg",
      { class: "marker", x: scaleX(at), y: "50%" },
      svg("title", {}, title),
      svg("path", { d: shape }),
    );
  /**
   * @param {string} name
   * @param {Tone} tone
   * @param {string} valueLabel
   * @param {Child} content
   */
  const renderLane = (name, tone, valueLabel, content) =>
    h(
      "div",
      { class: `lane ${tone}`, "data-key": name },
      h("span", {}, name),
      svg(
        "svg",
        {},
        ticks.map((tick) => renderVerticalLine("grid-line", start + tick)),
        steps
          .filter(({ attempt }) => isFailedCommand(attempt))
          .map(({ at }) => renderVerticalLine("failure-line", at)),
        content,
      ),
      h("span", { class: "number" }, valueLabel),
    );

  return h(
    "div",
    {
      class: "timeline",
      role: "img",
      "aria-label": "Time in each status, to scale. The Steps table has the same data.",
    },
    getStatusPeriods(steps).map(({ status, from, until }) => {
      const { name, tone, isOpen } = STATUSES[status];
      if (until === null && !isOpen)
        return renderLane(name, tone, "end", renderMarker(SQUARE, from, name));
      const durationMs = Math.max(0, (until ?? end) - from);
      return renderLane(
        name,
        tone,
        until === null
          ? `${formatRoundedDuration(durationMs)} so far`
          : formatExactDuration(durationMs),
        svg("rect", {
          class: "status-bar",
          x: scaleX(from),
          width: scaleX(start + durationMs),
          y: "22%",
          height: "56%",
          rx: 2,
        }),
      );
    }),
    MARKERS.map(({ name, tone, shape, matches }) => {
      const matchingSteps = steps.filter(({ attempt }) => matches(attempt));
      return (
        matchingSteps.length > 0 &&
        renderLane(
          name,
          tone,
          "",
          matchingSteps.map(({ attempt, at }) => renderMarker(shape, at, describeStep(attempt))),
        )
      );
    }),
    h(
      "div",
      { class: "lane" },
      renderCaption("Since placed"),
      svg(
        "svg",
        {},
        ticks.map((tick) =>
          svg(
            "text",
            { x: scaleX(start + tick), y: 18, "text-anchor": "middle" },
            tick ? formatRoundedDuration(tick) : "0",
          ),
        ),
      ),
    ),
  );
}

/**
 * Renders `steps` as a table, with times in `timeZone`.
 * @param {Step[]} steps
 * @param {string} timeZone
 */
export function renderStepTable(steps, timeZone) {
  const formatDate = (/** @type {number} */ at) => formatTime(at, timeZone, "date");
  const firstDate = formatDate(steps[0]?.at ?? 0);
  return renderTable("Steps", steps, ({ attempt }) => `${attempt.at} ${attempt.cause}`, [
    [
      "Time",
      ({ at }) => [
        formatTime(at, timeZone, "millisecond"),
        formatDate(at) !== firstDate && renderCaption(formatDate(at)),
      ],
      "nowrap",
    ],
    [
      "Elapsed",
      ({ elapsedMs }) =>
        elapsedMs !== null && `${elapsedMs < 0 ? "" : "+"}${formatExactDuration(elapsedMs)}`,
      "number",
    ],
    [
      "Event",
      ({ attempt }) => [
        isFailedCommand(attempt)
          ? [
              h("strong", { class: "text-error" }, describeStep(attempt)),
              renderCaption(attempt.code),
            ]
          : describeStep(attempt),
        !isOutageTimeout(attempt) && renderNote(attempt.reason ?? null),
      ],
    ],
    ["Actor", ({ attempt }) => attempt.actor],
    [
      "Status",
      ({ attempt }) =>
        isFailedCommand(attempt)
          ? renderBadge("neutral", "Unchanged")
          : renderStatusBadge(attempt.to),
      "nowrap",
    ],
  ]);
}
