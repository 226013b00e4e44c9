// The order page: one order's timeline, items, payments and refunds.

import { encodePath } from "./api.js";
import {
  renderBadge,
  renderCaption,
  renderCode,
  renderDescriptionList,
  renderEmptyState,
  renderLink,
  renderPageHeader,
  renderPanel,
  renderStatusBadge,
  renderTable,
} from "./components.js";
import { h, updateChildren } from "./dom.js";
import { subscribeToFeed } from "./feed.js";
import { SECOND, formatTime } from "./format.js";
import { drawWithInputGuard } from "./input_guard.js";
import { FULFILLMENT_LABELS } from "./labels.js";
import { formatMoney } from "./money.js";
import { renderOrderActions } from "./order_actions.js";
import { buildFindings, buildSteps } from "./order_history.js";
import { renderNote, renderReceiptLine } from "./order_lines.js";
import { startPolling } from "./polling.js";
import { createRedrawScheduler } from "./redraw.js";
import { buildBoardUrl, buildSearchUrl } from "./routes.js";
import { hasPermission } from "./session.js";
import { getStore } from "./stores.js";
import { renderStepTable, renderTimelineChart } from "./timeline.js";

/** @type {Record<Refund["status"], [Tone, string]>} */
const REFUND_STATUS_BADGES = {
  pending: ["warning", "Pending"],
  completed: ["success", "Completed"],
  failed: ["error", "Failed"],
};

/** @param {Order} order */
function renderReceipt(order) {
  const formatAmount = (/** @type {number} */ value) => formatMoney(value, order.currency);
  const lines = order.lines.map((line) => renderReceiptLine(line, order.currency));
  return renderPanel(
    "Items",
    order.currency,
    h("div", { class: "receipt" }, h("ul", { class: "lines" }, lines), renderNote(order.note)),
    renderDescriptionList([
      ["Subtotal", formatAmount(order.subtotal)],
      ["Discount", order.discount > 0 && `−${formatAmount(order.discount)}`],
      [order.tax_included ? "Tax, included" : "Tax", order.tax > 0 && formatAmount(order.tax)],
      ...order.fees.map(
        (fee) => /** @type {[string, string]} */ ([fee.name, formatAmount(fee.amount)]),
      ),
      ["Tip", order.tip > 0 && formatAmount(order.tip)],
      ["Total", h("strong", {}, formatAmount(order.total))],
      ["Refunded", order.refunded_amount > 0 && `−${formatAmount(order.refunded_amount)}`],
    ]),
  );
}

/**
 * @param {Order} order
 * @param {string} timeZone
 */
function renderPayments({ payments, refunds, currency }, timeZone) {
  const rows = [
    ...payments.map(({ payment_id, method, accepted, at, amount }) => ({
      id: payment_id,
      externalId: null,
      at,
      description: method ? `Payment, ${method}` : "Payment",
      amount: formatMoney(amount, currency),
      statusBadge: accepted
        ? renderBadge("success", "Accepted")
        : renderBadge("warning", "Not used"),
    })),
    ...refunds.map(({ refund_id, payment_id, status, at, amount, external_refund_id }) => ({
      id: refund_id,
      externalId: external_refund_id,
      at,
      description: payments.length > 1 ? `Refund of ${payment_id}` : "Refund",
      amount: `−${formatMoney(amount, currency)}`,
      statusBadge: renderBadge(...REFUND_STATUS_BADGES[status]),
    })),
  ];
  return renderPanel(
    "Payments and refunds",
    null,
    rows.length === 0
      ? renderEmptyState("No payment was reported")
      : renderTable("Payments and refunds", rows, ({ id }) => id, [
          [
            "Type",
            ({ description, id, externalId }) => [
              description,
              renderCaption(renderCode(id)),
              externalId && renderCaption(["Provider’s id ", renderCode(externalId)]),
            ],
          ],
          ["Time", ({ at }) => formatTime(at, timeZone, "dateAndMinute"), "nowrap"],
          ["Status", ({ statusBadge }) => statusBadge, "nowrap"],
          ["Amount", ({ amount }) => amount, "number"],
        ]),
  );
}

/**
 * @param {Order} order
 * @param {string} timeZone
 */
function renderDetails(order, timeZone) {
  const formatOptionalTime = (/** @type {string | null} */ at) =>
    at && formatTime(at, timeZone, "full");
  return renderPanel(
    "Details",
    null,
    renderDescriptionList([
      ["Order id", renderCode(order.order_id)],
      [
        "Customer",
        order.customer_id &&
          renderLink(buildSearchUrl({ q: order.customer_id }), order.customer_id),
      ],
      ["External id", order.external_id],
      ["Fulfillment", FULFILLMENT_LABELS[order.fulfillment]],
      ["Channel", order.channel],
      ["Scheduled for", formatOptionalTime(order.pickup_at)],
      ["Promised for", formatOptionalTime(order.promised_at)],
      ["Times out", formatOptionalTime(order.deadline)],
      ["Business day", order.business_day],
      ["Metadata", order.metadata && renderCode(JSON.stringify(order.metadata))],
    ]),
  );
}

/**
 * @param {Order} order
 * @param {Store} store
 * @param {() => void} onChange
 */
function renderOrder(order, store, onChange) {
  const timeZone = store.time_zone;
  const steps = buildSteps(order);
  const findings = buildFindings(order);
  return [
    renderPageHeader(
      `Order #${order.pickup_number}`,
      [
        renderStatusBadge(order.status),
        " ",
        hasPermission("subscribe")
          ? renderLink(buildBoardUrl(store.store_id), store.name)
          : store.name,
        ` · Placed ${formatTime(order.placed_at, timeZone, "full")}`,
      ],
      renderOrderActions(order, store, onChange),
    ),
    findings.length > 0 &&
      h(
        "ul",
        { class: "findings notice error", "aria-label": "Findings" },
        findings.map((finding) => h("li", {}, finding)),
      ),
    h(
      "div",
      { class: "two-column with-sidebar" },
      h(
        "div",
        { class: "stack" },
        renderPanel(
          "Timeline",
          `Times in ${timeZone}`,
          renderTimelineChart(order, steps),
          renderStepTable(steps, timeZone),
        ),
        renderPayments(order, timeZone),
      ),
      h("div", { class: "stack" }, renderReceipt(order), renderDetails(order, timeZone)),
    ),
  ];
}

/**
 * Shows the order `context.id`.
 * @param {PageContext} context
 */
export function showOrderPage(context) {
  const { root, id } = context;
  let draw = () => {};
  const redraw = createRedrawScheduler(() => drawWithInputGuard(root, draw), context.signal);
  // A failed command emits no event, so the page polls as well as subscribing.
  const refresh = startPolling(
    context,
    encodePath`orders/${id}`,
    3 * SECOND,
    async (/** @type {Order} */ order) => {
      const store = await getStore(order.store_id);
      draw = () => updateChildren(root, renderOrder(order, store, refresh));
      redraw();
    },
  );
  subscribeToFeed(context, encodePath`orders/${id}/events`, refresh, refresh);
}
