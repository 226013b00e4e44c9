// UI components that the pages share.

import { h } from "./dom.js";
import { STATUSES } from "./labels.js";

/**
 * Renders a page's heading and `controls`, and sets the document title from `title`.
 * @param {string} title
 * @param {Child} subtitle
 * @param {Child[]} controls
 */
export function renderPageHeader(title, subtitle, ...controls) {
  const documentTitle = `${title} · Docket`;
  if (document.title !== documentTitle) document.title = documentTitle;
  return h(
    "div",
    { class: "page-header", "data-key": "head" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, subtitle)),
    h("div", { class: "toolbar" }, controls),
  );
}

/**
 * Renders a titled section, with `aside` at the right of its header.
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} body
 */
export function renderPanel(title, aside, ...body) {
  return h(
    "section",
    { class: "panel", "aria-label": title, "data-key": title },
    h("header", {}, h("h2", {}, title), h("div", { class: "aside" }, aside)),
    body,
  );
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function renderBadge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {Status} status */
export function renderStatusBadge(status) {
  return renderBadge(STATUSES[status].tone, STATUSES[status].name);
}

/**
 * @param {Tone} tone
 * @param {Child[]} text
 */
export function renderNotice(tone, ...text) {
  return h("p", { class: `notice ${tone}` }, text);
}

/**
 * @param {string} title
 * @param {Child} [hint]
 */
export function renderEmptyState(title, hint) {
  return h("p", { class: "empty", "data-key": "empty" }, h("strong", {}, title), hint);
}

export function renderLoadingState() {
  return h("p", { class: "empty", role: "status", "data-key": "loading" }, "Loading…");
}

/**
 * @param {string} href
 * @param {Child} text
 */
export function renderLink(href, text) {
  return h("a", { href }, text);
}

/** @param {string} text */
export function renderCode(text) {
  return h("code", {}, text);
}

/** @param {Child} text */
export function renderCaption(text) {
  return h("small", {}, text);
}

/**
 * Renders a button. `label` is also its key, so a redraw never reuses a button for a different
 * action.
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {import("./dom.js").Attributes} [attributes]
 */
export function renderButton(label, onclick, attributes) {
  return h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function renderField(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/**
 * Renders `pairs` of names and values, omitting those whose value is null, undefined or false.
 * @param {[string, Child][]} pairs
 */
export function renderDescriptionList(pairs) {
  const rows = pairs.filter(([, value]) => value != null && value !== false);
  return h(
    "dl",
    { class: "description-list" },
    rows.map(([name, value]) =>
      h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value)),
    ),
  );
}

/**
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Child, className?: string]} Column
 */

/**
 * Renders `rows` as a table with the accessible name `label`. `getKey` identifies a row across
 * redraws.
 * @template Row
 * @param {string} label
 * @param {Row[]} rows
 * @param {(row: Row) => string} getKey
 * @param {Column<Row>[]} columns
 */
export function renderTable(label, rows, getKey, columns) {
  return h(
    "div",
    { class: "scroll-container" },
    h(
      "table",
      { "aria-label": label },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          columns.map(([heading, , className]) =>
            h("th", { scope: "col", class: className }, heading),
          ),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((row) =>
          h(
            "tr",
            { "data-key": getKey(row) },
            columns.map(([, renderCell, className]) =>
              h("td", { class: className }, renderCell(row)),
            ),
          ),
        ),
      ),
    ),
  );
}

export function renderBrand() {
  return h("span", { class: "brand" }, "Docket");
}
