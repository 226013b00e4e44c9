// Formats numbers, durations and timestamps.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const NO_VALUE = "–";
export const LOCAL_TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Formats a number with thousands separators and up to three decimals. */
export const formatNumber = new Intl.NumberFormat("en").format;

/**
 * Returns `count` followed by `noun`, pluralized: "2 orders".
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number | null} rate */
export function formatPercent(rate) {
  return rate === null ? NO_VALUE : `${(rate * 100).toFixed(1)}%`;
}

const TAX_RATE_FORMAT = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 4 });

/**
 * Returns "8.875%" for 887.5.
 * @param {number} basisPoints With up to two decimals.
 */
export function formatBasisPoints(basisPoints) {
  return TAX_RATE_FORMAT.format(basisPoints / 10_000);
}

/** @param {string} text */
export function capitalize(text) {
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}`;
}

/** @param {number[]} values */
export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/**
 * Formats `durationMs` with millisecond precision: "40 ms", "3 min 0.040 s".
 * @param {number} durationMs
 * @returns {string}
 */
export function formatExactDuration(durationMs) {
  if (durationMs < 0) return `−${formatExactDuration(-durationMs)}`;
  if (durationMs < SECOND) return `${durationMs} ms`;
  return [
    durationMs >= DAY && `${Math.floor(durationMs / DAY)} d`,
    durationMs >= HOUR && `${Math.floor((durationMs % DAY) / HOUR)} h`,
    durationMs >= MINUTE && `${Math.floor((durationMs % HOUR) / MINUTE)} min`,
    `${((durationMs % MINUTE) / SECOND).toFixed(3)} s`,
  ]
    .filter(Boolean)
    .join(" ");
}

/**
 * Formats `durationMs` in its largest unit: "0.42 ms", "1.8 s", "12 min".
 * @param {number} durationMs
 */
export function formatRoundedDuration(durationMs) {
  /** @type {[number, string][]} */
  const units = [
    [DAY, "d"],
    [HOUR, "h"],
    [MINUTE, "min"],
    [SECOND, "s"],
  ];
  const [unitMs, unit] = units.find(([unitMs]) => durationMs >= unitMs) ?? [1, "ms"];
  const count = Math.max(0, durationMs) / unitMs;
  const fractionDigits = count < 1 ? 2 : count < 10 ? 1 : 0;
  return `${formatNumber(Number(count.toFixed(fractionDigits)))} ${unit}`;
}

/** @param {number | null | undefined} seconds */
export function formatSeconds(seconds) {
  return seconds == null ? NO_VALUE : formatRoundedDuration(seconds * SECOND);
}

/**
 * Formats `durationMs` as minutes and seconds ("2:05"), or rounded if it is an hour or more.
 * @param {number} durationMs
 */
export function formatCountdown(durationMs) {
  if (durationMs >= HOUR) return formatRoundedDuration(durationMs);
  const totalSeconds = Math.ceil(durationMs / SECOND);
  return `${Math.floor(totalSeconds / 60)}:${String(totalSeconds % 60).padStart(2, "0")}`;
}

const MINUTE_OPTIONS = /** @type {const} */ ({
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});
const SECOND_OPTIONS = /** @type {const} */ ({ ...MINUTE_OPTIONS, second: "2-digit" });
const DATE_OPTIONS = /** @type {const} */ ({ day: "numeric", month: "short", year: "numeric" });
/** @satisfies {Record<string, Intl.DateTimeFormatOptions>} */
const TIME_STYLES = {
  minute: MINUTE_OPTIONS,
  second: SECOND_OPTIONS,
  millisecond: { ...SECOND_OPTIONS, fractionalSecondDigits: 3 },
  date: DATE_OPTIONS,
  dateAndMinute: { ...DATE_OPTIONS, ...MINUTE_OPTIONS, year: undefined },
  full: { ...DATE_OPTIONS, ...SECOND_OPTIONS, timeZoneName: "short" },
};
/** @type {Map<string, Intl.DateTimeFormat>} */
const formatterCache = new Map();

/**
 * Formats `at`, an RFC 3339 timestamp or Unix milliseconds, in `timeZone`.
 * @param {string | number} at
 * @param {string} timeZone
 * @param {keyof typeof TIME_STYLES} style
 */
export function formatTime(at, timeZone, style) {
  const key = `${style} ${timeZone}`;
  const formatter =
    formatterCache.get(key) ??
    new Intl.DateTimeFormat("en-GB", { ...TIME_STYLES[style], timeZone });
  formatterCache.set(key, formatter);
  return formatter.format(new Date(at));
}

/**
 * Formats `at` as a time of day, with its date if that differs from the date of `today`.
 * @param {string} at
 * @param {string} timeZone
 * @param {number} today
 */
export function formatTimeOfDay(at, timeZone, today) {
  const isToday = formatTime(at, timeZone, "date") === formatTime(today, timeZone, "date");
  return formatTime(at, timeZone, isToday ? "minute" : "dateAndMinute");
}

/**
 * Returns `timeZone` if the browser supports it, otherwise "UTC".
 * @param {string} timeZone
 */
export function resolveTimeZone(timeZone) {
  try {
    formatTime(0, timeZone, "minute");
    return timeZone;
  } catch {
    return "UTC";
  }
}
