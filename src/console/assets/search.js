// The search page. The query is stored in the URL, so Back and shared links work.

import {
  renderButton,
  renderCaption,
  renderEmptyState,
  renderField,
  renderLink,
  renderNotice,
  renderPageHeader,
  renderPanel,
  renderStatusBadge,
  renderTable,
} from "./components.js";
import { h, renderForm, updateChildren } from "./dom.js";
import { formatError } from "./errors.js";
import { NO_VALUE, formatCount, formatTime } from "./format.js";
import { drawWithInputGuard } from "./input_guard.js";
import { PLACED_STATUSES, STATUSES } from "./labels.js";
import { formatMoney } from "./money.js";
import { createOrderLookup } from "./order_lookup.js";
import { buildOrderUrl, buildSearchUrl } from "./routes.js";
import { hasPermission } from "./session.js";
import { createStoreFinder, getStore } from "./stores.js";

const MAX_SUGGESTIONS = 20;

/**
 * Creates an input for a store's id or name. The list of stores is loaded on first use.
 * @param {string} initialValue
 */
function createStoreFilter(initialValue) {
  const suggestions = h("datalist", { id: "stores" });
  const input = h("input", {
    value: initialValue,
    list: "stores",
    placeholder: "All stores",
    autocomplete: "off",
    onfocus: updateSuggestions,
    oninput: updateSuggestions,
  });
  /** @type {Promise<(filter: string) => Store[]> | undefined} */
  let finderPromise;
  async function findMatchingStores() {
    finderPromise ??= createStoreFinder();
    try {
      const findStores = await finderPromise;
      return findStores(input.value);
    } catch {
      // A store id works without the list. The next call requests the list again.
      finderPromise = undefined;
      return [];
    }
  }
  async function updateSuggestions() {
    const stores = (await findMatchingStores()).slice(0, MAX_SUGGESTIONS);
    updateChildren(
      suggestions,
      stores.map(({ store_id, name }) => h("option", { value: store_id }, name)),
    );
  }
  /** Returns the id of the store that the input identifies, or else the input's text. */
  async function resolveStoreId() {
    const text = input.value.trim();
    if (!text || text === initialValue) return text;
    const stores = await findMatchingStores();
    if (stores.some((store) => store.store_id === text)) return text;
    const matchedStore =
      stores.length === 1 ? stores[0] : stores.find((store) => store.name === text);
    return matchedStore?.store_id ?? text;
  }
  return { element: [renderField("Store", input), suggestions], resolveStoreId };
}

/** @param {(import("./order_lookup.js").Match & {store: Store})[]} rows */
function renderResultTable(rows) {
  return renderTable("Orders", rows, ({ ticket }) => ticket.order_id, [
    [
      "Order",
      ({ ticket, kind }) => [
        renderLink(buildOrderUrl(ticket.order_id), `#${ticket.pickup_number}`),
        renderCaption(kind),
      ],
      "row-title nowrap",
    ],
    ["Store", ({ store }) => store.name],
    ["Status", ({ ticket }) => renderStatusBadge(ticket.status), "nowrap"],
    [
      "Placed",
      ({ ticket, store }) => [
        formatTime(ticket.placed_at, store.time_zone, "dateAndMinute"),
        renderCaption(store.time_zone),
      ],
      "nowrap",
    ],
    [
      "Items",
      ({ ticket }) =>
        h("span", { class: "clamp" }, ticket.lines.map((line) => line.name).join(", ")),
    ],
    ["Customer", ({ ticket }) => ticket.customer_id ?? NO_VALUE],
    ["Total", ({ ticket }) => formatMoney(ticket.total, ticket.currency), "number"],
  ]);
}

/**
 * Shows the search form, and the results for `context.query`.
 * @param {PageContext} context
 */
export function showSearchPage({ root, signal, query }) {
  const text = query.get("q") ?? "";
  const store_id = query.get("store") ?? "";
  const status = query.get("status") ?? "";
  const searchInput = h("input", {
    type: "search",
    value: text,
    placeholder: "Order id, pickup number, customer, payment or external id",
    autocomplete: "off",
    spellcheck: "false",
  });
  const storeFilter = createStoreFilter(store_id);
  const statusSelect = h(
    "select",
    {},
    h("option", { value: "" }, "Any status"),
    PLACED_STATUSES.map((value) =>
      h("option", { value, selected: value === status }, STATUSES[value].name),
    ),
  );
  const results = h("div", { tabindex: -1 });
  const lookup = createOrderLookup(text, { store_id, status }, signal);
  /** @type {Parameters<typeof renderResultTable>[0]} */
  let rows = [];
  let isSearching = false;
  let errorMessage = "";

  function draw() {
    const summary = isSearching
      ? "Searching…"
      : formatCount(rows.length, "order") + (lookup.hasMore() ? " so far" : "");
    const emptyState = lookup.hasMore()
      ? renderEmptyState("No matches in recent orders", "Load more, or select a store.")
      : renderEmptyState(
          "No orders found",
          "Enter a complete id, and check the store and status filters.",
        );
    drawWithInputGuard(results, () =>
      updateChildren(
        results,
        errorMessage && renderNotice("error", errorMessage),
        renderPanel(
          text.trim() ? "Results" : "Latest orders",
          h("span", { role: "status" }, summary),
          rows.length > 0 ? renderResultTable(rows) : !isSearching && !errorMessage && emptyState,
          lookup.hasMore() &&
            (rows.length > 0 || !isSearching) &&
            h(
              "footer",
              {},
              renderButton(errorMessage ? "Try again" : "Load more", loadMore, {
                "aria-disabled": isSearching && "true",
              }),
            ),
        ),
      ),
    );
  }

  async function updateRows() {
    const newRows = await Promise.all(
      lookup
        .getMatchesNewestFirst()
        .map(async (match) => ({ ...match, store: await getStore(match.ticket.store_id) })),
    );
    // Matches are only added, so a shorter list is the stale result of an earlier call.
    if (newRows.length >= rows.length) rows = newRows;
    draw();
  }

  async function loadMore() {
    if (isSearching) return;
    isSearching = true;
    errorMessage = "";
    draw();
    try {
      await lookup.loadMore(updateRows);
    } catch (error) {
      errorMessage = `The search failed. ${formatError(error)}`;
    }
    isSearching = false;
    draw();
  }

  async function submitSearch() {
    const url = buildSearchUrl({
      q: searchInput.value,
      store: await storeFilter.resolveStoreId(),
      status: statusSelect.value,
    });
    if (url === location.hash) dispatchEvent(new Event("hashchange"));
    else location.hash = url;
  }

  updateChildren(
    root,
    renderPageHeader("Orders", "Open and closed, newest first"),
    renderForm(
      { class: "filters", role: "search" },
      submitSearch,
      renderField("Search", searchInput),
      hasPermission("listStores") && storeFilter.element,
      renderField("Status", statusSelect),
      h("button", { class: "primary" }, "Search"),
    ),
    results,
  );
  searchInput.focus();
  searchInput.select();
  loadMore();
}
