// The page for selecting a store's board.

import { renderCaption, renderEmptyState, renderField, renderPageHeader } from "./components.js";
import { h, renderForm, updateChildren } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { buildBoardUrl } from "./routes.js";
import { createStoreFinder } from "./stores.js";

const MAX_VISIBLE_STORES = 48;

/**
 * Shows a filterable list of stores in `context.root`.
 * @param {PageContext} context
 */
export async function showStorePicker({ root, signal }) {
  const findStores = await createStoreFinder();
  if (signal.aborted) return;
  const filterInput = h("input", {
    type: "search",
    placeholder: "Name or id",
    autocomplete: "off",
    oninput: draw,
  });
  const countLabel = h("p", { class: "muted", role: "status" });
  const listContainer = h("div");
  function draw() {
    const stores = findStores(filterInput.value);
    updateChildren(
      countLabel,
      stores.length > MAX_VISIBLE_STORES
        ? `Showing ${MAX_VISIBLE_STORES} of ${formatNumber(stores.length)} stores. Type to filter.`
        : formatCount(stores.length, "store"),
    );
    updateChildren(
      listContainer,
      stores.length === 0
        ? renderEmptyState(
            "No stores",
            filterInput.value
              ? "No store name or id matches the filter."
              : "Add one with store.put.",
          )
        : h(
            "ul",
            { class: "store-list" },
            stores
              .slice(0, MAX_VISIBLE_STORES)
              .map(({ store_id, name }) =>
                h(
                  "li",
                  { "data-key": store_id },
                  h(
                    "a",
                    { href: buildBoardUrl(store_id) },
                    h("strong", {}, name),
                    renderCaption(store_id),
                  ),
                ),
              ),
          ),
    );
  }
  draw();
  updateChildren(
    root,
    renderPageHeader("Boards", "Choose a store to see its open tickets"),
    renderForm(
      { class: "filters" },
      () => listContainer.querySelector("a")?.click(),
      renderField("Filter stores", filterInput),
    ),
    countLabel,
    listContainer,
  );
  filterInput.focus();
}
