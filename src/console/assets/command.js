// Sends commands, and reports their results in toasts.

import { isRetryable, postJson } from "./api.js";
import { renderButton } from "./components.js";
import { h } from "./dom.js";
import { formatError } from "./errors.js";

const TOAST_DURATION_MS = 4000;
const MAX_TOASTS = 3;

export const toastContainer = h("div", { class: "toasts", "aria-live": "polite" });

/**
 * Shows `text` in a toast. A success toast expires; an error toast stays until it is dismissed.
 * @param {"success" | "error"} tone
 * @param {string} text
 */
function showToast(tone, text) {
  const element = h(
    "div",
    { class: `toast ${tone}`, role: tone === "error" && "alert" },
    h("span", {}, text),
  );
  if (tone === "error") element.append(renderButton("Dismiss", () => element.remove()));
  else setTimeout(() => element.remove(), TOAST_DURATION_MS);
  toastContainer.querySelector(".success")?.remove();
  if (toastContainer.childElementCount >= MAX_TOASTS) toastContainer.firstElementChild?.remove();
  toastContainer.append(element);
}

/**
 * Posts `body` to `route` and shows a toast. Resolves to the response, or to undefined if the
 * command failed.
 * @template Result
 * @param {string} route
 * @param {object} body
 * @param {string} description Such as "accept #12".
 * @param {string} successMessage Such as "#12 accepted".
 * @returns {Promise<Result | undefined>}
 */
export async function sendCommand(route, body, description, successMessage) {
  try {
    const response = await postJson(route, body);
    showToast("success", successMessage);
    return response;
  } catch (error) {
    const summary = isRetryable(error)
      ? `The request to ${description} may not have arrived.`
      : `Could not ${description}.`;
    showToast("error", `${summary} ${formatError(error)}`);
    return undefined;
  }
}
