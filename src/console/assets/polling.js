// Polls an API route. Polling pauses while the tab is hidden, and continues after an outage.

import { RETRY_DELAY_MS, getJson, isRetryable, sleep } from "./api.js";
import { createStatusReporter, waitUntilVisible } from "./connection.js";

/**
 * Requests `route` every `intervalMs` and passes each response to `onResponse`, until
 * `scope.signal` aborts. Returns a function that triggers an immediate request.
 * @template Result
 * @param {TaskScope} scope
 * @param {string} route
 * @param {number} intervalMs
 * @param {(response: Result) => unknown} onResponse
 */
export function startPolling({ signal, fail }, route, intervalMs, onResponse) {
  const reportStatus = createStatusReporter(signal);
  let requestRefresh = () => {};
  async function runPollLoop() {
    while (!signal.aborted) {
      const refreshRequested = new Promise((resolve) => {
        requestRefresh = () => resolve(null);
      });
      let delayMs = intervalMs;
      try {
        const response = await getJson(route);
        if (!signal.aborted) await onResponse(response);
        reportStatus(true);
      } catch (error) {
        if (!isRetryable(error)) {
          if (!signal.aborted) fail(error);
          return;
        }
        reportStatus(false);
        delayMs = RETRY_DELAY_MS;
      }
      await Promise.race([refreshRequested, sleep(delayMs)]);
      await waitUntilVisible();
    }
  }
  runPollLoop();
  return () => requestRefresh();
}
