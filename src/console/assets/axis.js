// Tick positions and coordinates for chart axes.

import { DAY, HOUR, MINUTE, SECOND } from "./format.js";

/**
 * Returns the smallest step of the form 1, 2 or 5 × 10ⁿ that is at least `minStep`.
 * @param {number} minStep
 */
export function getRoundStep(minStep) {
  const power = 10 ** Math.floor(Math.log10(minStep));
  return power * ([1, 2, 5].find((factor) => power * factor >= minStep) ?? 10);
}

const TIME_STEPS_MS = [
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
];

/**
 * Returns a round duration, such as 15 s or 6 h, of at least `minStepMs`, in milliseconds.
 * @param {number} minStepMs
 */
export function getTimeStep(minStepMs) {
  if (minStepMs <= SECOND) return getRoundStep(Math.max(1, minStepMs));
  return (
    TIME_STEPS_MS.find((step) => step >= minStepMs) ??
    DAY * getRoundStep(Math.max(1, minStepMs / DAY))
  );
}

/**
 * Returns the multiples of `step` between `from` and `to`, inclusive.
 * @param {number} from
 * @param {number} to
 * @param {number} step
 */
export function getTicks(from, to, step) {
  const firstMultiple = Math.ceil(from / step);
  const roundingTolerance = 1e-9;
  const tickCount = Math.floor(to / step + roundingTolerance) - firstMultiple + 1;
  return Array.from({ length: tickCount }, (_, index) => (firstMultiple + index) * step);
}

/**
 * Returns `fraction` as an SVG percentage length, so a chart resizes without JavaScript.
 * @param {number} fraction
 */
export function toPercentLength(fraction) {
  return `${(fraction * 100).toFixed(3)}%`;
}
