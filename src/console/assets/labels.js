// Display labels for the API's statuses, fulfillment types and rates.

/** @type {Record<Status, {name: string, tone: Tone, isOpen?: true}>} */
export const STATUSES = {
  DRAFT: { name: "Cart", tone: "neutral" },
  PENDING_PAYMENT: { name: "Awaiting payment", tone: "neutral", isOpen: true },
  PENDING_STORE_ACCEPT: { name: "Awaiting store", tone: "warning", isOpen: true },
  ACCEPTED: { name: "Accepted", tone: "info", isOpen: true },
  IN_PREPARATION: { name: "Preparing", tone: "active", isOpen: true },
  READY_FOR_PICKUP: { name: "Ready", tone: "success", isOpen: true },
  COMPLETED: { name: "Completed", tone: "success" },
  NO_SHOW: { name: "No-show", tone: "error" },
  PAYMENT_FAILED: { name: "Payment failed", tone: "error" },
  CANCELED: { name: "Canceled", tone: "neutral" },
  REFUND_IN_PROGRESS: { name: "Refunding", tone: "error", isOpen: true },
  REFUNDED: { name: "Refunded", tone: "neutral" },
  FAILED: { name: "Failed", tone: "error" },
};

export const PLACED_STATUSES = /** @type {Status[]} */ (Object.keys(STATUSES)).filter(
  (status) => status !== "DRAFT",
);

export const FULFILLMENT_LABELS = { pickup: "Pickup", dine_in: "Dine in", delivery: "Delivery" };

/** @type {{rate: Rate, name: string, caption: string}[]} */
export const RATES = [
  { rate: "rejection", name: "Rejection", caption: "of orders sent to stores" },
  { rate: "timeout", name: "Timeout", caption: "of orders sent to stores" },
  { rate: "no_show", name: "No-show", caption: "of prepared orders" },
  { rate: "payment_failure", name: "Payment failure", caption: "of expected payments" },
];
