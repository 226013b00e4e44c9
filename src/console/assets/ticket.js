// The card for one open order on the board.

import { renderBadge, renderCaption } from "./components.js";
import { h } from "./dom.js";
import { MINUTE, formatCountdown, formatTimeOfDay } from "./format.js";
import { FULFILLMENT_LABELS } from "./labels.js";
import { formatMoney } from "./money.js";
import { renderOrderActions } from "./order_actions.js";
import { renderBoardLine, renderNote, renderRefundLabel } from "./order_lines.js";
import { buildOrderUrl } from "./routes.js";
import { getServerTime } from "./session.js";

/**
 * Renders the total refunded, including refunds by amount, which are not shown on any line.
 * @param {Ticket} ticket
 */
function renderRefundedAmount({ refunded_amount, total, currency }) {
  if (refunded_amount === 0) return null;
  if (refunded_amount >= total) return renderRefundLabel("Refunded in full");
  return h(
    "small",
    { class: "refunded-amount" },
    `${formatMoney(refunded_amount, currency)} refunded`,
  );
}

/**
 * Renders a countdown to the order's deadline, or to `promised_at` during preparation.
 * @param {Ticket} ticket
 */
function renderTimer({ status, deadline, promised_at }) {
  const isReady = status === "READY_FOR_PICKUP";
  if (isReady && !deadline) return null;
  const remainingMs = Date.parse(deadline ?? promised_at) - getServerTime();
  const deadlineLabel = isReady ? "to collect" : "to accept";
  const label = remainingMs < 0 ? "overdue" : deadline ? deadlineLabel : "to make";
  return h(
    "span",
    { class: remainingMs < MINUTE ? "timer urgent" : "timer" },
    h("strong", {}, formatCountdown(Math.abs(remainingMs))),
    renderCaption(label),
  );
}

/**
 * Returns false for the reduced `summary` that the display role receives.
 * @param {OrderSummary} summary
 * @returns {summary is Ticket}
 */
export function isFullTicket(summary) {
  return "lines" in summary;
}

/**
 * Renders `ticket`. `onChange` is passed to `renderOrderActions`.
 * @param {OrderSummary} ticket
 * @param {Store} store
 * @param {(change?: OrderSummary) => void} onChange
 */
export function renderTicketCard(ticket, store, onChange) {
  const { order_id: id } = ticket;
  const orderLabel = `#${ticket.pickup_number}`;
  const attributes = {
    class: "ticket",
    "aria-label": `Ticket ${orderLabel}`,
    "data-key": id,
    "data-anchor": id,
    tabindex: -1,
  };
  if (!isFullTicket(ticket)) return h("article", attributes, h("h3", {}, orderLabel));
  return h(
    "article",
    attributes,
    h(
      "header",
      {},
      h("h3", {}, h("a", { href: buildOrderUrl(id) }, orderLabel)),
      renderTimer(ticket),
    ),
    ticket.pickup_at &&
      renderBadge(
        "info",
        `For ${formatTimeOfDay(ticket.pickup_at, store.time_zone, getServerTime())}`,
      ),
    h(
      "ul",
      { class: "lines" },
      ticket.lines.map((line) => renderBoardLine(line, ticket.status)),
    ),
    renderNote(ticket.note),
    h(
      "footer",
      {},
      renderCaption(
        [FULFILLMENT_LABELS[ticket.fulfillment], ticket.channel].filter(Boolean).join(" · "),
      ),
      h("strong", { class: "number" }, formatMoney(ticket.total, ticket.currency)),
    ),
    renderRefundedAmount(ticket),
    renderOrderActions(ticket, store, onChange),
  );
}
