// Formats amounts, which are integers in a currency's minor unit.

import { ApiError, NO_RESPONSE } from "./api.js";

/**
 * Each currency's decimal places in ISO 4217. Browsers' defaults differ for some currencies.
 * @type {Record<string, number> | undefined}
 */
let decimalPlaces;
/** @type {Map<string, Intl.NumberFormat>} */
const formatterCache = new Map();

/** Loads `decimalPlaces`, once. Must complete before `formatMoney` is called. */
export async function loadCurrencies() {
  decimalPlaces ??= await fetch("console/currencies.json")
    .then((response) => response.json())
    .catch(() => Promise.reject(new ApiError(NO_RESPONSE)));
}

/**
 * Formats `amount` in `currency`. Uses integer arithmetic, so large amounts are exact.
 * @param {number} amount
 * @param {string} currency
 */
export function formatMoney(amount, currency) {
  const digitCount = decimalPlaces?.[currency] ?? 0;
  const formatter =
    formatterCache.get(currency) ??
    new Intl.NumberFormat("en", {
      style: "currency",
      currency,
      minimumFractionDigits: digitCount,
      maximumFractionDigits: digitCount,
    });
  formatterCache.set(currency, formatter);
  const minorUnitsPerMajor = 10n ** BigInt(digitCount);
  const fraction = String(BigInt(amount) % minorUnitsPerMajor).padStart(digitCount, "0");
  const parts = formatter.formatToParts(BigInt(amount) / minorUnitsPerMajor);
  return parts.map((part) => (part.type === "fraction" ? fraction : part.value)).join("");
}
