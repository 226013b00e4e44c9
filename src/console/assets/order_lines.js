// Renders an order's lines, for the board and the order page.

import { renderCaption } from "./components.js";
import { h } from "./dom.js";
import { formatBasisPoints } from "./format.js";
import { formatMoney } from "./money.js";

/** @param {string | null} text */
export function renderNote(text) {
  return text && h("p", { class: "note" }, text);
}

/**
 * Returns the names of `options`, with a count for each that repeats.
 * @param {SelectedOption[]} options
 */
function formatOptions(options) {
  /** @type {Map<string, string>} */
  const labels = new Map();
  for (const { id, name } of options) {
    const count = options.filter((option) => option.id === id).length;
    labels.set(id, count > 1 ? `${name} ×${count}` : name);
  }
  return [...labels.values()].join(", ");
}

/**
 * Returns a row for each option group of `line`.
 * @param {Line} line
 */
function renderOptionGroups({ option_details }) {
  const groupNames = new Map(option_details.map((option) => [option.group_id, option.group_name]));
  return [...groupNames].map(([groupId, groupName]) => {
    const options = option_details.filter((option) => option.group_id === groupId);
    return renderCaption([groupName && h("strong", {}, `${groupName}: `), formatOptions(options)]);
  });
}

/** @param {string} text */
export function renderRefundLabel(text) {
  return h("p", { class: "refund-label" }, text);
}

/** @param {Line} line */
function formatRefundedUnits({ quantity, refunded_quantity }) {
  return `${refunded_quantity} of ${quantity} refunded`;
}

/**
 * @param {number} quantity
 * @param {Line} line
 * @param {Child[]} details Shown under the options.
 */
function renderItem(quantity, line, ...details) {
  return [
    h("span", { class: "quantity" }, `${quantity}×`),
    h(
      "div",
      {},
      h("div", { class: "item" }, line.name, renderOptionGroups(line), renderNote(line.note)),
      details,
    ),
  ];
}

/**
 * Returns `line` for a receipt, with the quantity ordered.
 * @param {Line} line
 * @param {string} currency
 */
export function renderReceiptLine(line, currency) {
  const taxRate =
    line.tax_rate_bp > 0 && renderCaption(`Tax ${formatBasisPoints(line.tax_rate_bp)}`);
  const label = line.refunded_quantity > 0 && renderRefundLabel(formatRefundedUnits(line));
  return h(
    "li",
    {},
    renderItem(line.quantity, line, taxRate, label),
    h("span", { class: "number" }, formatMoney(line.total, currency)),
  );
}

/**
 * Returns `line` for the board, with the quantity that is not refunded.
 * @param {Line} line
 * @param {Status} status
 */
export function renderBoardLine(line, status) {
  const remainingQuantity = line.quantity - line.refunded_quantity;
  const verb = status === "READY_FOR_PICKUP" ? "hand over" : "make";
  const text =
    remainingQuantity > 0
      ? `${formatRefundedUnits(line)}: ${verb} ${remainingQuantity}`
      : `Refunded: do not ${verb}`;
  const label = line.refunded_quantity > 0 && renderRefundLabel(text);
  return h(
    "li",
    { class: remainingQuantity === 0 && "refunded" },
    renderItem(remainingQuantity, line, label),
  );
}
