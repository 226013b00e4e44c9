// Subscribes to a feed of server-sent events. A subscription disconnects while the tab is hidden,
// and resumes automatically after an outage.

import { ApiError, NO_RESPONSE, RETRY_DELAY_MS, isRetryable, sendRequest, sleep } from "./api.js";
import { createStatusReporter, waitUntilVisible } from "./connection.js";

/** The server sends a keep-alive comment every 15 seconds. */
const IDLE_TIMEOUT_MS = 40_000;

/**
 * Yields the fields of each event in `response`, or `{}` for a comment.
 * @param {Response} response
 * @returns {AsyncGenerator<Record<string, string | undefined>>}
 */
async function* readServerSentEvents(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (;;) {
    const chunk = await reader?.read().catch(() => undefined);
    if (!chunk || chunk.done) return;
    const blocks = (buffer + chunk.value).split("\n\n");
    buffer = blocks.pop() ?? "";
    for (const block of blocks) {
      const fields = block.split("\n").map((line) => /^(\w+): ?(.*)$/s.exec(line)?.slice(1));
      yield Object.fromEntries(fields.filter((field) => field !== undefined));
    }
  }
}

/**
 * Subscribes to the feed at `route` until `scope.signal` aborts. Uses `fetch`, because
 * `EventSource` would need the token in its URL.
 * @param {TaskScope} scope
 * @param {string} route
 * @param {(snapshot: Snapshot) => void} onSnapshot
 * @param {(event: FeedEvent) => void} onEvent
 */
export async function subscribeToFeed({ signal, fail }, route, onSnapshot, onEvent) {
  const reportStatus = createStatusReporter(signal);
  let lastEventId = "";
  while (!signal.aborted) {
    const controller = new AbortController();
    const disconnect = () => controller.abort();
    signal.addEventListener("abort", disconnect, { signal: controller.signal });
    // All tabs share a limit of six connections per host, so a hidden tab disconnects.
    document.addEventListener("visibilitychange", disconnect, { signal: controller.signal });
    let idleTimer = setTimeout(disconnect, IDLE_TIMEOUT_MS);
    try {
      const headers = lastEventId ? { "Last-Event-ID": lastEventId } : undefined;
      const response = await sendRequest(route, { headers, signal: controller.signal });
      for await (const { event, id, data } of readServerSentEvents(response)) {
        reportStatus(true);
        clearTimeout(idleTimer);
        idleTimer = setTimeout(disconnect, IDLE_TIMEOUT_MS);
        const handler = event === "snapshot" ? onSnapshot : onEvent;
        if (data) handler(JSON.parse(data));
        lastEventId = id ?? lastEventId;
      }
      throw new ApiError(NO_RESPONSE);
    } catch (error) {
      if (!isRetryable(error)) {
        if (!signal.aborted) fail(error);
        return;
      }
      if (!document.hidden) reportStatus(false);
    } finally {
      clearTimeout(idleTimer);
      disconnect();
    }
    if (!document.hidden) await sleep(RETRY_DELAY_MS);
    await waitUntilVisible();
  }
}
