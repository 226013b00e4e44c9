// Merges an order's timeline and failed commands into a sequence of steps, and describes its
// anomalies.

import { formatExactDuration, sum } from "./format.js";
import { STATUSES } from "./labels.js";
import { formatMoney } from "./money.js";

/**
 * A timeline entry or a failed command.
 * @typedef {object} Step
 * @property {TimelineEntry | FailedCommand} attempt
 * @property {number} at In milliseconds since the Unix epoch.
 * @property {number | null} elapsedMs The time since the previous timeline entry, if there is one.
 */

/**
 * @typedef {object} CauseLabels
 * @property {string} title Describes a successful command in the table of steps.
 * @property {string} attempt Follows "tried to".
 * @property {string} event Follows "after".
 */

/** @type {Record<string, CauseLabels | undefined>} */
const CAUSE_LABELS = {
  "order.place": { title: "Placed", attempt: "place the order", event: "it was placed" },
  "cart.checkout": { title: "Placed from a cart", attempt: "check out", event: "it was placed" },
  "payment.begin": {
    title: "Payment started",
    attempt: "begin a payment",
    event: "the payment began",
  },
  "payment.approve": {
    title: "Payment received",
    attempt: "report a payment",
    event: "it was paid for",
  },
  "payment.decline": {
    title: "Payment declined",
    attempt: "decline the payment",
    event: "the payment was declined",
  },
  "order.accept": { title: "Accepted", attempt: "accept", event: "it was accepted" },
  "order.reject": { title: "Rejected", attempt: "reject", event: "it was rejected" },
  "order.start": { title: "Started", attempt: "start", event: "it was started" },
  "order.ready": { title: "Marked ready", attempt: "mark it ready", event: "it was ready" },
  "order.pickup": { title: "Picked up", attempt: "hand it over", event: "it was picked up" },
  "order.no_show": {
    title: "Marked a no-show",
    attempt: "mark a no-show",
    event: "it was marked a no-show",
  },
  "order.cancel": { title: "Canceled", attempt: "cancel", event: "it was canceled" },
  "order.fail": {
    title: "Marked failed",
    attempt: "fail the order",
    event: "it was marked failed",
  },
  "refund.request": {
    title: "Refund requested",
    attempt: "request a refund",
    event: "a refund was requested",
  },
  "refund.complete": {
    title: "Refund completed",
    attempt: "complete a refund",
    event: "the refund",
  },
  "refund.fail": { title: "Refund failed", attempt: "fail a refund", event: "the refund failed" },
  "refund.record": {
    title: "Refund recorded",
    attempt: "record a refund",
    event: "a refund was recorded",
  },
};

/** @type {Partial<Record<Status, string>>} */
const TIMEOUT_LABELS = {
  PENDING_PAYMENT: "Payment",
  PENDING_STORE_ACCEPT: "Accept",
  READY_FOR_PICKUP: "Pickup",
};

/**
 * @param {TimelineEntry | FailedCommand} attempt
 * @returns {attempt is FailedCommand}
 */
export const isFailedCommand = (attempt) => "code" in attempt;

/** @param {TimelineEntry} entry */
const formatTimeoutName = ({ from }) => `${TIMEOUT_LABELS[from] ?? STATUSES[from].name} timeout`;

/**
 * Returns whether `auto_complete` ended the order at `entry`.
 * @param {TimelineEntry} entry
 */
const isAutoCompletion = ({ cause, to }) => cause === "timeout" && to === "COMPLETED";

/**
 * Returns whether `attempt` is a timeout whose deadline passed during an outage.
 * @param {Attempt} attempt
 */
export function isOutageTimeout({ cause, reason }) {
  return cause === "timeout" && reason === "server_unavailable";
}

/** @param {FailedCommand} failedCommand */
const formatAttempt = ({ cause }) => `tried to ${CAUSE_LABELS[cause]?.attempt ?? cause}`;

/**
 * Returns the title of `attempt` for the timeline.
 * @param {TimelineEntry | FailedCommand} attempt
 */
export function describeStep(attempt) {
  if (isFailedCommand(attempt)) return `Failed: ${formatAttempt(attempt)}`;
  if (attempt.cause !== "timeout") return CAUSE_LABELS[attempt.cause]?.title ?? attempt.cause;
  if (isAutoCompletion(attempt)) return "Completed automatically";
  if (attempt.to === "REFUNDED") return "Nothing left to refund";
  return `${formatTimeoutName(attempt)}${isOutageTimeout(attempt) ? ", server unavailable" : ""}`;
}

/**
 * Returns the entries of `timeline` that precede `failedCommand`. Within one millisecond, its
 * `order_status` determines the order.
 * @param {TimelineEntry[]} timeline
 * @param {FailedCommand} failedCommand
 */
function getEntriesBefore(timeline, { at, order_status }) {
  const lastIndex = timeline.findLastIndex(
    (entry) => entry.at < at || (entry.at === at && entry.to === order_status),
  );
  return timeline.slice(0, Math.max(1, lastIndex + 1));
}

/**
 * Returns the timeline entries and failed commands of `order`, in chronological order.
 * @param {Order} order
 * @returns {Step[]}
 */
export function buildSteps({ timeline, refusals }) {
  /**
   * @param {TimelineEntry | FailedCommand} attempt
   * @param {TimelineEntry} [previousEntry]
   */
  const buildStep = (attempt, previousEntry) => {
    const at = Date.parse(attempt.at);
    return { attempt, at, elapsedMs: previousEntry ? at - Date.parse(previousEntry.at) : null };
  };
  return timeline.flatMap((entry, index) => [
    buildStep(entry, timeline[index - 1]),
    ...refusals
      .filter((failure) => getEntriesBefore(timeline, failure).length === index + 1)
      .map((failure) => buildStep(failure, entry)),
  ]);
}

/**
 * Returns the last status change in `entries`. A change to REFUNDED is skipped, because it only
 * results from an earlier change.
 * @param {TimelineEntry[]} entries
 */
function findLastTransition(entries) {
  return entries.findLast(({ from, to }) => from !== to && to !== "REFUNDED");
}

/**
 * Returns the phrase for `entry` that follows "after".
 * @param {TimelineEntry} entry
 */
function formatEvent(entry) {
  if (isAutoCompletion(entry)) return "it was completed automatically";
  if (entry.cause === "timeout") return `the ${formatTimeoutName(entry).toLowerCase()}`;
  return CAUSE_LABELS[entry.cause]?.event ?? entry.cause;
}

/**
 * Returns the time from `entry` to `at`, as in " 40 ms after the accept timeout", or "" if there is
 * no `entry`.
 * @param {string} at
 * @param {TimelineEntry | undefined} entry
 */
function formatTimeSince(at, entry) {
  if (!entry) return "";
  return ` ${formatExactDuration(Date.parse(at) - Date.parse(entry.at))} after ${formatEvent(entry)}`;
}

/**
 * Returns a clause about the refunds of `payment`, or "" if it has none.
 * @param {Order} order
 * @param {Payment | undefined} payment
 */
function describeRefundOutcome({ refunds, currency }, payment) {
  const paymentRefunds = refunds.filter((refund) => refund.payment_id === payment?.payment_id);
  const activeRefunds = paymentRefunds.filter(({ status }) => status !== "failed");
  if (activeRefunds.length === 0) return paymentRefunds.length > 0 ? "the refund failed" : "";
  const verb = activeRefunds.every(({ status }) => status === "completed") ? "was" : "is being";
  return `the customer ${verb} refunded ${formatMoney(sum(activeRefunds.map(({ amount }) => amount)), currency)}`;
}

/**
 * Returns a sentence that explains why `failedCommand` failed.
 * @param {Order} order
 * @param {FailedCommand} failedCommand
 */
function describeFailedCommand(order, failedCommand) {
  const { actor, at, cause, code, order_status } = failedCommand;
  const transition = findLastTransition(getEntriesBefore(order.timeline, failedCommand));
  const isLateAccept =
    cause === "order.accept" && transition?.cause === "timeout" && !isAutoCompletion(transition);
  const acceptedPayment = order.payments.find(({ accepted }) => accepted);
  const refundOutcome = isLateAccept && describeRefundOutcome(order, acceptedPayment);
  const reason =
    code === "invalid_transition"
      ? `the order was “${STATUSES[order_status].name}”`
      : code.replaceAll("_", " ");
  const result = refundOutcome
    ? `That was too late, so ${refundOutcome}.`
    : `The command failed: ${reason}.`;
  return `${actor} ${formatAttempt(failedCommand)}${formatTimeSince(at, transition)}. ${result}`;
}

/**
 * Returns a sentence about a `payment` that `order` did not accept.
 * @param {Order} order
 * @param {Payment} payment
 */
function describeUnusedPayment(order, payment) {
  const transition = findLastTransition(order.timeline.filter(({ at }) => at <= payment.at));
  const amount = formatMoney(payment.amount, order.currency);
  const refundOutcome = describeRefundOutcome(order, payment);
  return `A payment of ${amount} arrived${formatTimeSince(payment.at, transition)}. It could not be applied to the order${refundOutcome && `, so ${refundOutcome}`}.`;
}

/**
 * Returns a sentence about a timeout whose deadline passed during an outage.
 * @param {TimelineEntry} entry
 */
function describeOutageTimeout(entry) {
  const responsibleRole = entry.from === "PENDING_PAYMENT" ? "customer" : "store";
  return `The server was unavailable when ${formatEvent(entry)} was due. The ${responsibleRole} did not cause this timeout.`;
}

/**
 * Returns a sentence for each timeout during an outage, each distinct failed command (by cause and
 * error code), and each unused payment of `order`.
 * @param {Order} order
 */
export function buildFindings(order) {
  const { timeline, refusals, payments } = order;
  const outageTimeouts = timeline.filter(
    (entry) => isOutageTimeout(entry) && entry.to !== "REFUNDED" && !isAutoCompletion(entry),
  );
  const distinctFailures = refusals.filter(
    (failure) =>
      failure ===
      refusals.find(({ cause, code }) => cause === failure.cause && code === failure.code),
  );
  const unusedPayments = payments.filter(({ accepted }) => !accepted);
  return [
    ...outageTimeouts.map(describeOutageTimeout),
    ...distinctFailures.map((failure) => describeFailedCommand(order, failure)),
    ...unusedPayments.map((payment) => describeUnusedPayment(order, payment)),
  ];
}
