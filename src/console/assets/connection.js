// Tracks whether the server is reachable, and whether the tab is visible.

/**
 * The status reporters of the pollers and subscriptions whose last request failed.
 * @type {Set<object>}
 */
const failingClients = new Set();
/** Emits `change` when the result of `isConnected` changes. */
export const connectionEvents = new EventTarget();
export const isConnected = () => failingClients.size === 0;

/**
 * Returns a function with which one poller or subscription reports whether its last request
 * succeeded. Its status is removed when `signal` aborts.
 * @param {AbortSignal} signal
 */
export function createStatusReporter(signal) {
  /** @param {boolean} isHealthy */
  const reportStatus = (isHealthy) => {
    const wasConnected = isConnected();
    if (isHealthy || signal.aborted) failingClients.delete(reportStatus);
    else failingClients.add(reportStatus);
    if (wasConnected !== isConnected()) connectionEvents.dispatchEvent(new Event("change"));
  };
  signal.addEventListener("abort", () => reportStatus(true));
  return reportStatus;
}

export async function waitUntilVisible() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}
