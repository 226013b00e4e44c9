// The alerts page: active alerts grouped by kind, with advice and actions.

import { sendCommand } from "./command.js";
import {
  renderButton,
  renderCaption,
  renderCode,
  renderEmptyState,
  renderLink,
  renderPageHeader,
  renderPanel,
  renderTable,
} from "./components.js";
import { showConfirmDialog } from "./dialog.js";
import { h, updateChildren } from "./dom.js";
import {
  LOCAL_TIME_ZONE,
  SECOND,
  formatCount,
  formatNumber,
  formatRoundedDuration,
  formatTime,
} from "./format.js";
import { drawWithInputGuard } from "./input_guard.js";
import { startPolling } from "./polling.js";
import { buildBoardUrl, buildOrderUrl, buildSearchUrl } from "./routes.js";
import { getServerTime, hasPermission } from "./session.js";

/** @param {string} orderId */
function renderOrderLink(orderId) {
  return renderLink(buildOrderUrl(orderId), renderCode(orderId));
}

/** @param {string} storeId */
function renderStoreLink(storeId) {
  return renderLink(buildBoardUrl(storeId), storeId);
}

/** @param {string} sinkName */
function renderSinkLink(sinkName) {
  return renderLink("#/sinks", sinkName);
}

/**
 * Renders a `subject` that is an order id or "unreadable", without its hash suffix.
 * @param {string} subject
 */
function renderReportSubject(subject) {
  const baseSubject = subject.replace(/\/[\da-f]+$/, "");
  return baseSubject === "unreadable" ? "Unreadable" : renderOrderLink(baseSubject);
}

/**
 * Renders a `subject` that is a refund id or an order id. Both are UUIDs, so only `detail`
 * distinguishes them.
 * @param {string} subject
 * @param {string} detail
 */
function renderRefundSubject(subject, detail) {
  const orderId = /^refund\.\w+ of refund \S+ for order (\S+)/.exec(detail)?.[1];
  return orderId
    ? [renderCode(subject), renderCaption(["Order ", renderOrderLink(orderId)])]
    : renderReportSubject(subject);
}

/**
 * @typedef {object} AlertKind
 * @property {string} title
 * @property {string} advice What the alert means, and how to resolve it.
 * @property {(subject: string, detail: string) => Child} [renderSubject]
 * @property {true} [isClearable] Set if the alert stays active until an admin clears it.
 * @property {string} [clearWarning] The side effect of clearing the alert.
 */

/** @type {Record<string, AlertKind | undefined>} */
const ALERT_KINDS = {
  approval_refused: {
    title: "Payment report failed",
    renderSubject: renderReportSubject,
    isClearable: true,
    advice:
      "The charge may not be recorded. If the order does not list the payment, report it again or refund it through the provider.",
  },
  payment_reused: {
    title: "Payment used twice",
    renderSubject: (paymentId) =>
      renderLink(buildSearchUrl({ q: paymentId }), renderCode(paymentId)),
    isClearable: true,
    advice:
      "One charge paid for two checkouts. Check it with the provider: one order may be unpaid.",
  },
  refund_unknown: {
    title: "Refund report failed",
    renderSubject: renderRefundSubject,
    isClearable: true,
    advice:
      "A refund may have been paid but not recorded. Check it with the provider, and record it with refund.record.",
  },
  refund_failed: {
    title: "Refund failed",
    renderSubject: renderOrderLink,
    advice: "The customer has not been refunded. Request the refund again.",
  },
  refund_pending: {
    title: "Refund pending",
    renderSubject: renderOrderLink,
    advice: "A refund has been pending for an hour. Check the payment service and its sink.",
  },
  refund_exceeds_payment: {
    title: "Refunds exceed payment",
    renderSubject: renderOrderLink,
    isClearable: true,
    advice:
      "A refund that had failed permanently was later completed, or a recorded refund exceeds the payment. Contact the provider.",
  },
  order_late: {
    title: "Order late",
    renderSubject: renderOrderLink,
    advice: "The order is not ready 10 minutes after its promised time. Call the store.",
  },
  courier_late: {
    title: "Courier late",
    renderSubject: renderOrderLink,
    advice: "A delivery order was not collected within its pickup timeout. Call the courier.",
  },
  breaker_open: {
    title: "Store not responding",
    renderSubject: renderStoreLink,
    advice:
      "Consecutive orders timed out, so the circuit breaker is blocking new orders. Call the store.",
  },
  sink_behind: {
    title: "Sink behind",
    renderSubject: renderSinkLink,
    advice: "The sink is at least a minute behind. Check its error.",
  },
  sink_stopped: {
    title: "Sink stopped",
    renderSubject: renderSinkLink,
    advice:
      "Either Redis is low on memory, or the stream belongs to a different log: check the sink’s error. Free memory, delete the stream, or configure a different stream.",
  },
  events_parked: {
    title: "Events parked",
    renderSubject: renderSinkLink,
    advice:
      "The receiver repeatedly rejects an event, which is now retried less often. Fix the receiver, then retry the event.",
  },
  sink_detached: {
    title: "Sink missed events",
    renderSubject: renderSinkLink,
    isClearable: true,
    advice:
      "The events were deleted from the log before delivery. Recover the missing data with order.list.",
  },
  archive_failing: {
    title: "Archive failing",
    advice: "The archive cannot be written. Free disk space, or repair the disk.",
  },
  restored: {
    title: "Restored from a backup",
    advice:
      "Refunds and sinks are held. Before you release them: report the payments made since the restore point again, record the refunds made since then with refund.record, update the orders whose timeout is held, and check each pending refund with your provider.",
  },
  timeout_held: {
    title: "Timeout held",
    renderSubject: renderOrderLink,
    isClearable: true,
    advice:
      "The order’s status may have changed after the restore point. Its timeout is suspended until the store updates it or this alert is cleared. Ask the store for its actual status.",
    clearWarning:
      "If its deadline has passed, the order times out immediately. An order that the store has not accepted is then refunded, even if it was served. This cannot be undone.",
  },
  low_disk: { title: "Low disk space", advice: "New orders are rejected. Free disk space." },
  clock_jump: {
    title: "Clock jumped",
    isClearable: true,
    advice:
      "The system clock jumped, or the server was stopped for over a week. Timeouts are unaffected, and retention is suspended. Check the time service.",
  },
};

/** Asks for confirmation, then releases the refunds and sinks that a restore put on hold. */
async function releaseRestoreHold() {
  const text =
    "Pending refunds will be sent to the payment service, and sinks will resume delivery. This cannot be undone.";
  if (
    await showConfirmDialog({ title: "Release refunds and sinks?", text, confirmLabel: "Release" })
  ) {
    await sendCommand(
      "restore/release",
      {},
      "release refunds and sinks",
      "Refunds and sinks released",
    );
  }
}

/**
 * Asks for confirmation, then clears `alert`. The server returns an error if `raised_at` has
 * changed.
 * @param {Alert} alert
 */
async function clearAlert({ kind, subject, detail, raised_at }) {
  const warning = ALERT_KINDS[kind]?.clearWarning;
  const isConfirmed = await showConfirmDialog({
    title: "Clear this alert?",
    text: warning ?? "Clear the alert only after resolving its cause.",
    confirmLabel: "Clear alert",
    isDestructive: warning !== undefined,
    fields: h("p", {}, detail),
  });
  if (isConfirmed) {
    await sendCommand(
      "alerts/clear",
      { kind, subject, raised_at },
      "clear the alert",
      "Alert cleared",
    );
  }
}

/**
 * Renders the `alerts` of one kind. `count` includes alerts that the response omits. `onChange` is
 * called after an action.
 * @param {string} kindName
 * @param {number} count
 * @param {Alert[]} alerts
 * @param {() => void} onChange
 */
function renderAlertGroup(kindName, count, alerts, onChange) {
  const kind = ALERT_KINDS[kindName] ?? { title: kindName, advice: "", isClearable: true };
  /** @type {import("./components.js").Column<Alert>[]} */
  const columns = [
    ["Subject", ({ subject, detail }) => kind.renderSubject?.(subject, detail) ?? subject],
    ["Detail", ({ detail }) => detail],
    [
      "Raised",
      ({ raised_at }) =>
        h(
          "time",
          { datetime: raised_at, title: formatTime(raised_at, LOCAL_TIME_ZONE, "full") },
          `${formatRoundedDuration(getServerTime() - Date.parse(raised_at))} ago`,
        ),
      "number",
    ],
  ];
  const isRestoreHold = kindName === "restored";
  const label = isRestoreHold ? "Release" : "Clear";
  const runAction = isRestoreHold ? releaseRestoreHold : kind.isClearable && clearAlert;
  if (runAction && hasPermission("administer")) {
    columns.push([
      "Action",
      (alert) =>
        h(
          "div",
          { class: "actions" },
          renderButton(label, () => runAction(alert).then(onChange)),
        ),
      "number",
    ]);
  }
  return renderPanel(
    kind.title,
    alerts.length < count
      ? `${alerts.length} of ${formatNumber(count)} alerts`
      : formatCount(count, "alert"),
    h("p", { class: "hint" }, kind.advice, !runAction && " This alert clears automatically."),
    renderTable(kind.title, alerts, ({ subject }) => subject, columns),
  );
}

/**
 * Shows the alerts page in `context.root`.
 * @param {PageContext} context
 */
export function showAlertsPage(context) {
  /** @param {AlertList} alertList */
  function draw({ alerts, counts }) {
    const groups = Object.entries(counts).map(([kindName, count]) => {
      const groupAlerts = alerts.filter(({ kind }) => kind === kindName);
      return renderAlertGroup(kindName, count, groupAlerts, refresh);
    });
    const hint = "Late orders, failed refunds, unresponsive stores and failing sinks appear here.";
    updateChildren(
      context.root,
      renderPageHeader("Alerts", "Problems that need attention"),
      alerts.length === 0 && renderEmptyState("No alerts", hint),
      groups,
    );
  }
  const refresh = startPolling(
    context,
    "alerts",
    2 * SECOND,
    (/** @type {AlertList} */ alertList) => drawWithInputGuard(context.root, () => draw(alertList)),
  );
}
