// Builds and parses the console's routes, which are URL fragments: #/PAGE/ID?QUERY.

import { buildQueryString, encodePath } from "./api.js";

export const buildBoardUrl = (/** @type {string} */ storeId) => encodePath`#/board/${storeId}`;
export const buildOrderUrl = (/** @type {string} */ orderId) => encodePath`#/orders/${orderId}`;
export const buildSearchUrl = (/** @type {Record<string, string>} */ fields) =>
  `#/orders?${buildQueryString(fields)}`;

/** @param {string} text */
export function isUuid(text) {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text);
}

/** Parses the URL fragment. An id with invalid percent-encoding is returned undecoded. */
export function getCurrentRoute() {
  const [, page = "", id = "", query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const route = { page, id, query: new URLSearchParams(query) };
  try {
    return { ...route, id: decodeURIComponent(id) };
  } catch {
    return route;
  }
}

/**
 * Returns the secret of a `#token=SECRET` fragment, or null, and removes it from the address bar
 * and the history.
 */
export function takeTokenFromUrl() {
  if (!location.hash.startsWith("#token=")) return null;
  const secret = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", location.pathname + location.search);
  return secret;
}
