// Throttles redraws.

const MIN_REDRAW_GAP_MS = 100;

/**
 * Returns a function that schedules `draw`. Runs are at least `MIN_REDRAW_GAP_MS` apart, so a burst
 * of events does not block input. `draw` also runs every second, for countdowns, until `signal`
 * aborts.
 * @param {() => void} draw
 * @param {AbortSignal} signal
 */
export function createRedrawScheduler(draw, signal) {
  let isScheduled = false;
  let nextAllowedAt = 0;
  const runDraw = () => {
    isScheduled = false;
    if (!signal.aborted) draw();
    nextAllowedAt = performance.now() + MIN_REDRAW_GAP_MS;
  };
  const scheduleRedraw = () => {
    if (!isScheduled)
      setTimeout(() => requestAnimationFrame(runDraw), nextAllowedAt - performance.now());
    isScheduled = true;
  };
  const timer = setInterval(scheduleRedraw, 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  return scheduleRedraw;
}
