// The buttons that change an order's status.

import { encodePath } from "./api.js";
import { sendCommand } from "./command.js";
import { renderButton, renderField } from "./components.js";
import { showConfirmDialog } from "./dialog.js";
import { h } from "./dom.js";
import { capitalize } from "./format.js";
import { formatMoney } from "./money.js";
import { hasPermission } from "./session.js";

/** @param {Ticket} ticket */
function describeRefund({ total, refunded_amount, currency }) {
  const amount = formatMoney(Math.max(0, total - refunded_amount), currency);
  return `The customer is refunded ${amount}. This cannot be undone.`;
}

/**
 * @typedef {object} Action
 * @property {string} label The button's text.
 * @property {string} description A verb phrase, in which "#" is replaced with the pickup number.
 * @property {string} successText Follows the pickup number in the toast.
 * @property {(ticket: Ticket) => string} [getWarning] Set if the action ends the order and needs
 *   confirmation.
 * @property {string} [confirmLabel]
 * @property {boolean} [isDestructive] Defaults to true. A destructive action asks for a reason.
 */

/** The longest reason is 1,000 bytes, and a Korean syllable takes 3 in UTF-8. */
const MAX_REASON_LENGTH = 333;

/**
 * Keyed by the last segment of the action's route.
 * @satisfies {Record<string, Action>}
 */
const ACTIONS = {
  accept: { label: "Accept", description: "accept #", successText: "accepted" },
  start: { label: "Start", description: "start #", successText: "started" },
  ready: { label: "Ready", description: "mark # ready", successText: "is ready" },
  pickup: {
    label: "Pick up",
    description: "hand over #",
    successText: "picked up",
    confirmLabel: "Hand over",
    isDestructive: false,
    getWarning: () => "This completes the order.",
  },
  no_show: {
    label: "No-show",
    description: "mark # a no-show",
    successText: "is a no-show",
    confirmLabel: "Mark no-show",
    getWarning: () => "The order ends, and the customer is not refunded.",
  },
  reject: {
    label: "Reject",
    description: "reject #",
    successText: "rejected",
    confirmLabel: "Reject and refund",
    getWarning: describeRefund,
  },
  cancel: {
    label: "Cancel",
    description: "cancel #",
    successText: "canceled",
    confirmLabel: "Cancel and refund",
    getWarning: describeRefund,
  },
};

/** @typedef {keyof typeof ACTIONS} ActionName */

/**
 * Returns the actions that `store` allows for an order in `status`, with the primary action first.
 * @param {Status} status
 * @param {Store} store
 * @returns {ActionName[]}
 */
function getAvailableActions(status, { shortcuts }) {
  switch (status) {
    case "PENDING_STORE_ACCEPT":
      return ["accept", "reject", "cancel"];
    case "ACCEPTED":
      return shortcuts?.skip_start ? ["start", "ready", "cancel"] : ["start", "cancel"];
    case "IN_PREPARATION":
      return ["ready", "cancel"];
    case "READY_FOR_PICKUP":
      return ["pickup", "no_show", "cancel"];
    case "NO_SHOW":
      return shortcuts?.late_pickup ? ["pickup"] : [];
    default:
      return [];
  }
}

export function renderReasonField() {
  return renderField(
    "Reason (optional)",
    h("input", { name: "reason", maxlength: MAX_REASON_LENGTH, autocomplete: "off" }),
  );
}

/**
 * Returns the "reason" field of `formData`, or undefined if it is blank.
 * @param {FormData} formData
 */
export function getReason(formData) {
  return String(formData.get("reason") ?? "").trim() || undefined;
}

/** @param {Ticket} ticket */
function renderSoldOutField({ lines }) {
  const namesBySku = new Map(lines.map(({ sku, name }) => [sku, name]));
  return h(
    "fieldset",
    {},
    h("legend", {}, "Sold out until the next business day"),
    [...namesBySku].map(([sku, name]) =>
      h("label", {}, h("input", { type: "checkbox", name: "sold_out", value: sku }), name),
    ),
  );
}

/**
 * Asks for confirmation if needed, and sends the command. Resolves to the order's new state, or to
 * undefined if the user declined or the command failed.
 * @param {ActionName} actionName
 * @param {Ticket} ticket
 * @returns {Promise<OrderSummary | undefined>}
 */
async function runAction(actionName, ticket) {
  /** @type {Action} */
  const action = ACTIONS[actionName];
  const { getWarning, confirmLabel = "", isDestructive = true } = action;
  const orderLabel = `#${ticket.pickup_number}`;
  const description = action.description.replace("#", orderLabel);
  let body = {};
  if (getWarning) {
    const formData = await showConfirmDialog({
      title: `${capitalize(description)}?`,
      text: getWarning(ticket),
      confirmLabel,
      isDestructive,
      fields: [
        isDestructive && renderReasonField(),
        actionName === "reject" && renderSoldOutField(ticket),
      ],
    });
    if (!formData) return undefined;
    body = {
      reason: getReason(formData),
      sold_out: actionName === "reject" ? formData.getAll("sold_out") : undefined,
    };
  }
  return sendCommand(
    encodePath`orders/${ticket.order_id}/${actionName}`,
    body,
    description,
    `${orderLabel} ${action.successText}`,
  );
}

/**
 * The ids of the orders that have an action in progress.
 * @type {Set<string>}
 */
const pendingOrderIds = new Set();

/**
 * Renders the action buttons for `ticket`. `onChange` is called when an action starts and ends,
 * with the order's new state if the action succeeded.
 * @param {Ticket} ticket
 * @param {Store} store
 * @param {(change?: OrderSummary) => void} onChange
 */
export function renderOrderActions(ticket, store, onChange) {
  const actionNames = hasPermission("operateStore")
    ? getAvailableActions(ticket.status, store)
    : [];
  /** @param {ActionName} actionName */
  const handleClick = async (actionName) => {
    if (pendingOrderIds.has(ticket.order_id)) return;
    pendingOrderIds.add(ticket.order_id);
    onChange();
    const change = await runAction(actionName, ticket);
    pendingOrderIds.delete(ticket.order_id);
    onChange(change);
  };
  return (
    actionNames.length > 0 &&
    h(
      "div",
      { class: "actions", "data-key": ticket.status },
      actionNames.map((actionName, index) =>
        renderButton(ACTIONS[actionName].label, () => handleClick(actionName), {
          class: index === 0 && "primary",
          "aria-label": `${ACTIONS[actionName].label} #${ticket.pickup_number}`,
          "aria-disabled": pendingOrderIds.has(ticket.order_id) && "true",
        }),
      ),
    )
  );
}
