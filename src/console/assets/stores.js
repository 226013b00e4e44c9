// Loads, caches and searches stores' names and time zones.

import { encodePath, getJson } from "./api.js";
import { resolveTimeZone } from "./format.js";
import { hasPermission } from "./session.js";

/** @type {Map<string, Promise<Store>>} */
const storeCache = new Map();

export function clearStoreCache() {
  storeCache.clear();
}

/**
 * Returns a placeholder for the store `id`, for a caller that cannot read stores.
 * @param {string} id
 * @returns {Store}
 */
export function createPlaceholderStore(id) {
  return { store_id: id, name: id, time_zone: "UTC" };
}

/**
 * Returns a copy of `store` whose time zone is UTC if the browser does not support the original.
 * @param {Store} store
 */
export function withSupportedTimeZone(store) {
  return { ...store, time_zone: resolveTimeZone(store.time_zone) };
}

/**
 * Returns the store `id`. The result is cached until the next navigation.
 * @param {string} id
 * @returns {Promise<Store>}
 */
export async function getStore(id) {
  if (!hasPermission("readStore")) return createPlaceholderStore(id);
  const store = storeCache.get(id) ?? getJson(encodePath`stores/${id}`).then(withSupportedTimeZone);
  storeCache.set(id, store);
  store.catch(() => storeCache.delete(id));
  return store;
}

/** @param {string} text */
const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

/**
 * Loads all stores. Resolves to a function that returns the stores whose name or id contains
 * `filter`, sorted by name.
 */
export async function createStoreFinder() {
  /** @type {{stores: Store[]}} */
  const { stores } = await getJson("stores");
  const { compare } = new Intl.Collator("en", { numeric: true });
  const index = stores
    .sort((left, right) => compare(left.name, right.name))
    .map((store) => ({ store, text: normalizeText(`${store.name} ${store.store_id}`) }));
  return (/** @type {string} */ filter) => {
    const searchText = normalizeText(filter.trim());
    return index.filter(({ text }) => text.includes(searchText)).map(({ store }) => store);
  };
}
