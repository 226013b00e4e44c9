// The sinks page: each sink's delivery state and parked events.

import { encodePath } from "./api.js";
import { sendCommand } from "./command.js";
import {
  renderBadge,
  renderButton,
  renderCaption,
  renderCode,
  renderEmptyState,
  renderLink,
  renderNotice,
  renderPageHeader,
  renderPanel,
  renderTable,
} from "./components.js";
import { showConfirmDialog } from "./dialog.js";
import { h, updateChildren } from "./dom.js";
import { SECOND, formatCount, formatNumber, formatSeconds } from "./format.js";
import { drawWithInputGuard } from "./input_guard.js";
import { startPolling } from "./polling.js";
import { buildOrderUrl, isUuid } from "./routes.js";
import { hasPermission } from "./session.js";

/** @type {Record<Sink["state"], [Tone, string]>} */
const SINK_STATE_BADGES = {
  shipping: ["success", "Delivering"],
  retrying: ["warning", "Retrying"],
  stopped: ["error", "Stopped"],
  held: ["warning", "Held"],
};

/**
 * Renders `paddedSequence` without its leading zeros.
 * @param {string} paddedSequence
 */
const renderSequence = (paddedSequence) => renderCode(paddedSequence.replace(/^0+(?=\d)/, ""));

/**
 * @param {Sink} sink
 * @param {string} [subject] Defaults to every subject.
 */
function retryEvents({ name }, subject) {
  return sendCommand(encodePath`sinks/${name}/retry`, { subject }, "retry", "Retry started");
}

/**
 * @param {Sink} sink
 * @param {ParkedEvent} event
 */
async function discardEvent({ name }, { type, subject, sequence }) {
  const text = `${name} will never receive ${type} for ${subject}. Later events for this subject will then be sent.`;
  if (
    await showConfirmDialog({ title: "Discard this event?", text, confirmLabel: "Discard event" })
  ) {
    await sendCommand(
      encodePath`sinks/${name}/discard`,
      { sequence },
      "discard the event",
      "Event discarded",
    );
  }
}

/**
 * @param {Sink} sink
 * @param {() => void} onChange
 */
function renderParkedEvents(sink, onChange) {
  /** @type {import("./components.js").Column<ParkedEvent>[]} */
  const columns = [
    [
      "Parked event",
      (event) => [event.type, renderCaption(renderSequence(event.sequence))],
      "nowrap",
    ],
    [
      "Subject",
      ({ subject, type }) =>
        isUuid(subject) && /^(order|payment|refund)\./.test(type)
          ? renderLink(buildOrderUrl(subject), renderCode(subject))
          : renderCode(subject),
    ],
    ["Error", ({ error }) => error],
    ["Events", ({ events }) => formatNumber(events), "number"],
  ];
  if (!hasPermission("administer"))
    return renderTable("Parked events", sink.parked, (event) => event.sequence, columns);
  columns.push([
    "Action",
    (event) =>
      h(
        "div",
        { class: "actions" },
        renderButton("Retry", () => retryEvents(sink, event.subject).then(onChange)),
        renderButton("Discard", () => discardEvent(sink, event).then(onChange)),
      ),
    "number",
  ]);
  return [
    renderTable("Parked events", sink.parked, (event) => event.sequence, columns),
    h(
      "footer",
      { class: "actions" },
      renderButton("Retry all", () => retryEvents(sink).then(onChange)),
    ),
  ];
}

/**
 * @param {Sink} sink
 * @param {() => void} onChange
 */
function renderSinkPanel(sink, onChange) {
  /** @type {[string, Child][]} */
  const metrics = [
    ["Lag", formatSeconds(sink.lag.seconds)],
    ["Records behind", formatNumber(sink.lag.records)],
    ["Parked", formatCount(sink.parked_events, "event")],
    ["Cursor", renderSequence(sink.cursor)],
  ];
  return renderPanel(
    sink.name,
    [sink.kind, " ", renderBadge(...SINK_STATE_BADGES[sink.state])],
    h(
      "dl",
      { class: "metric-row" },
      metrics.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
    ),
    sink.state === "held" &&
      renderNotice(
        "warning",
        "Delivery is on hold after a restore. Release it under ",
        renderLink("#/alerts", "Alerts"),
        ".",
      ),
    sink.error && renderNotice("error", sink.error),
    sink.gaps.map(({ after, through }) =>
      renderNotice(
        "error",
        "This sink missed the events after ",
        renderSequence(after),
        ", up to ",
        renderSequence(through),
        ".",
      ),
    ),
    sink.parked.length > 0 && renderParkedEvents(sink, onChange),
  );
}

/**
 * Shows the sinks page in `context.root`.
 * @param {PageContext} context
 */
export function showSinksPage(context) {
  const refresh = startPolling(
    context,
    "sinks",
    2 * SECOND,
    (/** @type {{sinks: Sink[]}} */ { sinks }) =>
      drawWithInputGuard(context.root, () =>
        updateChildren(
          context.root,
          renderPageHeader("Sinks", "Event delivery to external systems"),
          sinks.length === 0 &&
            renderEmptyState(
              "No sinks",
              "Add a [[sink]] to the configuration to deliver events to Redis or a webhook.",
            ),
          sinks.map((sink) => renderSinkPanel(sink, refresh)),
        ),
      ),
  );
}
