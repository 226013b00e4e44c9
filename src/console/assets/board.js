// The board page: a store's open tickets by status, updated from the store's feed.

import { encodePath } from "./api.js";
import { renderButton, renderLink, renderPageHeader } from "./components.js";
import { h, updateChildren } from "./dom.js";
import { subscribeToFeed } from "./feed.js";
import { SECOND, formatCount, formatNumber } from "./format.js";
import { drawWithInputGuard } from "./input_guard.js";
import { STATUSES } from "./labels.js";
import { startPolling } from "./polling.js";
import { createRedrawScheduler } from "./redraw.js";
import { hasPermission } from "./session.js";
import { renderPauseButton, renderStoreNotice } from "./store_pause.js";
import { createPlaceholderStore, withSupportedTimeZone } from "./stores.js";
import { isFullTicket, renderTicketCard } from "./ticket.js";

/** The number of tickets that a column shows initially, and that "Show more" adds. */
const PAGE_SIZE = 25;

/** @type {Map<Status, string>} */
const COLUMN_TITLES = new Map([
  ["PENDING_STORE_ACCEPT", "New"],
  ["ACCEPTED", "Accepted"],
  ["IN_PREPARATION", "Preparing"],
  ["READY_FOR_PICKUP", "Ready"],
]);

/**
 * @param {OrderSummary} left
 * @param {OrderSummary} right
 */
function compareByPromisedTime(left, right) {
  const leftTime = left.promised_at ?? "";
  const rightTime = right.promised_at ?? "";
  return Number(leftTime > rightTime) - Number(leftTime < rightTime);
}

/**
 * Copies an event's refund `totals`, if present, to `ticket`. Versions are not compared: the feed
 * is ordered, and a command response that arrives before the event has no totals.
 * @param {OrderSummary | undefined} ticket
 * @param {Partial<RefundTotals>} totals
 */
function applyRefundTotals(ticket, { refunded_amount, refunded_quantities }) {
  if (!ticket || !isFullTicket(ticket) || refunded_amount === undefined) return;
  ticket.refunded_amount = refunded_amount;
  for (const line of ticket.lines) {
    const lineTotals = refunded_quantities?.find(({ line_id }) => line_id === line.line_id);
    line.refunded_quantity = lineTotals?.refunded_quantity ?? 0;
  }
}

/**
 * Shows the board of the store `context.id`.
 * @param {PageContext} context
 */
export function showBoardPage(context) {
  const { root, id } = context;
  /** @type {Map<string, OrderSummary> | undefined} */
  let tickets;
  let store = hasPermission("readStore") ? undefined : createPlaceholderStore(id);
  /**
   * The pause state from the feed, for the display role, which cannot read the store.
   * @type {StoreState}
   */
  let feedPauseState = { paused: false };
  /** @type {Map<Status, number>} */
  const columnLimits = new Map();
  const redraw = createRedrawScheduler(() => drawWithInputGuard(root, draw), context.signal);
  let pickupNumberPrefix = "";

  /** @param {Event} event */
  function handleFilterInput({ target }) {
    if (target instanceof HTMLInputElement)
      pickupNumberPrefix = target.value.normalize("NFKC").replace(/\D/g, "");
    redraw();
  }

  /**
   * Applies `change` to its ticket unless the ticket has a newer version, then redraws. A command's
   * response and its feed event can arrive in either order.
   * @param {Partial<OrderSummary>} [change]
   */
  function applyStatusChange({ order_id = "", status, version, deadline } = {}) {
    const ticket = tickets?.get(order_id);
    if (ticket && status && (version ?? 0) >= (ticket.version ?? 0)) {
      // Copy no other field: a refund event's `lines`, for example, are the refunded lines.
      Object.assign(ticket, { status, version, deadline });
      if (!COLUMN_TITLES.has(ticket.status)) tickets?.delete(ticket.order_id);
    }
    redraw();
  }

  /**
   * @param {Status} status
   * @param {string} title
   * @param {OrderSummary[]} matchingTickets
   * @param {Store} store
   */
  function renderColumn(status, title, matchingTickets, store) {
    const columnTickets = matchingTickets
      .filter((ticket) => ticket.status === status)
      .sort(compareByPromisedTime);
    const limit = columnLimits.get(status) ?? PAGE_SIZE;
    const showMore = () => {
      columnLimits.set(status, limit + PAGE_SIZE);
      redraw();
    };
    return h(
      "section",
      {
        class: `column ${STATUSES[status].tone}`,
        "aria-label": title,
        "data-anchor": status,
        tabindex: -1,
      },
      h("h2", {}, title, h("span", { class: "count" }, formatNumber(columnTickets.length))),
      columnTickets
        .slice(0, limit)
        .map((ticket) => renderTicketCard(ticket, store, applyStatusChange)),
      columnTickets.length === 0 &&
        h("p", { class: "empty" }, pickupNumberPrefix ? "No match" : "No tickets"),
      columnTickets.length > limit &&
        renderButton(`Show more (${formatNumber(columnTickets.length - limit)})`, showMore, {
          "data-key": "more",
        }),
    );
  }

  function draw() {
    const currentStore = store;
    if (!tickets || !currentStore) return;
    const state = currentStore.state ?? feedPauseState;
    const filterInput = h("input", {
      type: "search",
      class: "ticket-filter",
      inputmode: "numeric",
      placeholder: "Find #",
      "aria-label": "Find a pickup number",
      oninput: handleFilterInput,
    });
    const matchingTickets = [...tickets.values()].filter((ticket) =>
      String(ticket.pickup_number).startsWith(pickupNumberPrefix),
    );
    updateChildren(
      root,
      renderPageHeader(
        currentStore.name,
        [
          `${formatCount(tickets.size, "open ticket")} · Times in ${currentStore.time_zone}`,
          hasPermission("listStores") && [" · ", renderLink("#/board", "Change store")],
        ],
        filterInput,
        renderPauseButton(currentStore, state),
      ),
      renderStoreNotice(currentStore, state),
      h(
        "div",
        { class: "board" },
        [...COLUMN_TITLES].map(([status, title]) =>
          renderColumn(status, title, matchingTickets, currentStore),
        ),
      ),
    );
  }

  /** @param {Store} response */
  function handleStore(response) {
    store = withSupportedTimeZone(response);
    redraw();
  }

  /** @param {Snapshot} snapshot */
  function handleSnapshot({ orders, paused = false, paused_until }) {
    const boardOrders = orders.filter((order) => COLUMN_TITLES.has(order.status));
    tickets = new Map(boardOrders.map((order) => [order.order_id, order]));
    feedPauseState = { paused, paused_until };
    redraw();
  }

  /** @param {FeedEvent} event */
  function handleEvent({ type, data }) {
    if (type === "order.paid" && data.order_id)
      tickets?.set(data.order_id, /** @type {OrderSummary} */ (data));
    applyRefundTotals(tickets?.get(data.order_id ?? ""), data);
    if (data.paused === undefined) return applyStatusChange(data);
    feedPauseState = { paused: data.paused, paused_until: data.until };
    refreshStore();
  }

  const refreshStore = store
    ? redraw
    : startPolling(context, encodePath`stores/${id}`, 5 * SECOND, handleStore);
  subscribeToFeed(context, encodePath`stores/${id}/events`, handleSnapshot, handleEvent);
}
