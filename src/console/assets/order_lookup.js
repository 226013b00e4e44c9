// Finds orders by search text, which may be any type of id.

import { ApiError, buildQueryString, encodePath, getJson } from "./api.js";
import { isUuid } from "./routes.js";

/** A page can be empty, so `loadMore` reads up to this many pages for each query. */
const MAX_PAGES_PER_LOAD = 20;
const TARGET_ORDERS_PER_LOAD = 50;
const MAX_ID_BYTES = 128;
const MAX_PICKUP_NUMBER = 2 ** 32 - 1;

/**
 * One interpretation of the search text.
 * @typedef {object} OrderQuery
 * @property {string} kind The type of id, as shown in the results.
 * @property {Record<string, string>} fields The query parameters.
 * @property {string | null} cursor Empty before the first page, and null after the last.
 */

/** @typedef {{ticket: Ticket, kind: string}} Match */

/**
 * Returns a query for each type of id that `text` could be.
 * @param {string} text
 * @returns {OrderQuery[]}
 */
function buildQueries(text) {
  const trimmedText = text.trim();
  /**
   * @param {string} kind
   * @param {Record<string, string>} fields
   */
  const buildQuery = (kind, fields) => ({ kind, fields, cursor: "" });
  if (!trimmedText) return [buildQuery("", {})];
  const unprefixedText = trimmedText.replace(/^#\s*/, "");
  const compactText = unprefixedText.normalize("NFKC").replace(/\s/g, "");
  const pickupNumber = /^\d+$/.test(compactText) ? Number(compactText) : 0;
  // An id may contain "#" or spaces, and a timeline shows a customer as "user:ID".
  const customerId = unprefixedText.replace(/^user:/, "");
  const candidateIds = new Set([trimmedText, unprefixedText, compactText, customerId]);
  const ids = [...candidateIds].filter((id) => id && new Blob([id]).size <= MAX_ID_BYTES);
  return [
    ...(isUuid(compactText)
      ? [buildQuery("Order id", { order_id: compactText.toLowerCase() })]
      : []),
    ...(pickupNumber >= 1 && pickupNumber <= MAX_PICKUP_NUMBER
      ? [buildQuery("Pickup number", { pickup_number: String(pickupNumber) })]
      : []),
    ...ids.flatMap((id) => [
      buildQuery("Customer", { customer_id: id }),
      buildQuery("Payment", { payment_id: id }),
      buildQuery("External id", { external_id: id }),
    ]),
  ];
}

/**
 * @param {OrderQuery} query
 * @param {{store_id: string, status: string}} filters
 * @returns {Promise<{orders: Ticket[], next_cursor: string | null}>}
 */
async function fetchPage({ fields, cursor }, filters) {
  if (!fields.order_id)
    return getJson(`orders?${buildQueryString({ ...fields, ...filters, cursor: cursor ?? "" })}`);
  try {
    // An order id is unique, so `filters` is ignored.
    return { orders: [await getJson(encodePath`orders/${fields.order_id}`)], next_cursor: null };
  } catch (error) {
    const isNotFound = error instanceof ApiError && [400, 404].includes(error.status);
    if (!isNotFound) throw error;
    return { orders: [], next_cursor: null };
  }
}

/**
 * Returns a paginated search for `text`, restricted by `filters`, that stops when `signal` aborts.
 * @param {string} text
 * @param {{store_id: string, status: string}} filters
 * @param {AbortSignal} signal
 */
export function createOrderLookup(text, filters, signal) {
  const queries = buildQueries(text);
  /** @type {Map<string, Match>} */
  const matchesByOrderId = new Map();
  /**
   * Reads the next pages of `query`, and calls `onMatches` after each non-empty page.
   * @param {OrderQuery} query
   * @param {() => Promise<void>} onMatches
   */
  async function loadPages(query, onMatches) {
    let orderCount = 0;
    for (let pageCount = 0; pageCount < MAX_PAGES_PER_LOAD; pageCount++) {
      if (orderCount >= TARGET_ORDERS_PER_LOAD) return;
      if (query.cursor === null || signal.aborted) return;
      const { orders, next_cursor } = await fetchPage(query, filters);
      for (const ticket of orders)
        matchesByOrderId.set(ticket.order_id, { ticket, kind: query.kind });
      query.cursor = next_cursor;
      orderCount += orders.length;
      if (orders.length > 0) await onMatches();
    }
  }
  return {
    /** @param {() => Promise<void>} onMatches */
    loadMore: (onMatches) => Promise.all(queries.map((query) => loadPages(query, onMatches))),
    hasMore: () => queries.some(({ cursor }) => cursor !== null),
    getMatchesNewestFirst: () =>
      [...matchesByOrderId.values()].sort(
        (left, right) => Date.parse(right.ticket.placed_at) - Date.parse(left.ticket.placed_at),
      ),
  };
}
