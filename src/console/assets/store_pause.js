// A store's availability notice, and its pause and resume button.

import { encodePath } from "./api.js";
import { sendCommand } from "./command.js";
import { renderButton, renderField, renderNotice } from "./components.js";
import { showConfirmDialog } from "./dialog.js";
import { h } from "./dom.js";
import { MINUTE, formatTimeOfDay } from "./format.js";
import { getReason, renderReasonField } from "./order_actions.js";
import { getServerTime, hasPermission } from "./session.js";

/**
 * Also checks `paused_until`, because no event is emitted when a timed pause expires.
 * @param {StoreState} state
 */
function isPaused({ paused, paused_until }) {
  return paused && !(paused_until && Date.parse(paused_until) <= getServerTime());
}

/**
 * Renders the reason why `store` is not taking orders, if `state` has one.
 * @param {Store} store
 * @param {StoreState} state
 */
export function renderStoreNotice(store, state) {
  const formatUntil = (/** @type {string | null | undefined} */ at) =>
    at ? ` until ${formatTimeOfDay(at, store.time_zone, getServerTime())}` : "";
  if (state.breaker_open) {
    return renderNotice(
      "error",
      h("strong", {}, "The circuit breaker is open. "),
      "Orders timed out, so new orders are blocked. Respond to an order, or resume orders.",
    );
  }
  if (state.awaiting_terminal)
    return renderNotice("warning", "No terminal is connected, so the store is not taking orders.");
  if (isPaused(state))
    return renderNotice(
      "warning",
      h("strong", {}, `Paused${formatUntil(state.paused_until)}. `),
      state.pause_reason,
    );
  return state.open === false && renderNotice("neutral", `Closed${formatUntil(state.next_open)}.`);
}

/**
 * Asks for a duration and a reason, then pauses `store`.
 * @param {Store} store
 */
async function pauseStore({ store_id, name }) {
  const durationSelect = h(
    "select",
    { name: "minutes" },
    [15, 30, 60].map((minutes) => h("option", { value: minutes }, `${minutes} minutes`)),
    h("option", { value: 0 }, "Until resumed"),
  );
  const formData = await showConfirmDialog({
    title: `Pause ${name}?`,
    text: "New orders will be rejected. Open tickets are not affected.",
    confirmLabel: "Pause store",
    fields: [renderField("Duration", durationSelect), renderReasonField()],
  });
  if (!formData) return;
  const minutes = Number(formData.get("minutes"));
  const until = minutes ? new Date(getServerTime() + minutes * MINUTE) : undefined;
  await sendCommand(
    encodePath`stores/${store_id}/pause`,
    { until, reason: getReason(formData) },
    "pause the store",
    "Store paused",
  );
}

/**
 * Renders "Pause orders" or "Resume orders", depending on `state`.
 * @param {Store} store
 * @param {StoreState} state
 */
export function renderPauseButton(store, state) {
  const resumeStore = () =>
    sendCommand(
      encodePath`stores/${store.store_id}/resume`,
      {},
      "resume the store",
      "Store resumed",
    );
  // `store.resume` does not end the pause of `require_terminal`.
  if (state.awaiting_terminal && !state.breaker_open) return null;
  return (
    hasPermission("operateStore") &&
    h(
      "div",
      { class: "actions", "data-anchor": "pause", tabindex: -1 },
      isPaused(state) || state.breaker_open
        ? renderButton("Resume orders", resumeStore, { class: "primary" })
        : renderButton("Pause orders", () => pauseStore(store)),
    )
  );
}
