// Formats errors for display.

import { ApiError } from "./api.js";
import { capitalize } from "./format.js";
import { STATUSES } from "./labels.js";

/**
 * Returns `error` as a sentence for the user.
 * @param {unknown} error
 */
export function formatError(error) {
  if (error instanceof ApiError) {
    const { code, order_status } = error.problem;
    if (code === "invalid_transition" && order_status)
      return `The order is now “${STATUSES[order_status].name}”.`;
    if (code === "alert_changed")
      return "The alert was raised again. Review it before clearing it.";
    if (code === "forbidden") return "This token does not have permission for this action.";
  }
  const message = error instanceof Error ? error.message : String(error);
  return `${capitalize(message)}.`;
}
