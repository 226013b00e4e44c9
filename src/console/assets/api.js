// The HTTP API client. URLs are relative, so a proxy can serve Docket under a path prefix.

import { token } from "./session.js";

const REQUEST_TIMEOUT_MS = 20_000;
const MAX_WRITE_ATTEMPTS = 4;
export const RETRY_DELAY_MS = 1000;

/** The `status` of an `ApiError` for a request that received no complete response. */
export const NO_RESPONSE = 0;
const RETRYABLE_STATUSES = [NO_RESPONSE, 429, 502, 503, 504];

/** Emits `unauthenticated` when the server rejects the current token. */
export const apiEvents = new EventTarget();

/** An error response from the API, or a network failure. */
export class ApiError extends Error {
  /**
   * @param {number} status The HTTP status, or `NO_RESPONSE`.
   * @param {ProblemDetails} problem The response body.
   */
  constructor(status, problem = {}) {
    const defaultMessage =
      status === NO_RESPONSE
        ? "The server did not respond"
        : `The server responded with status ${status}`;
    super(problem.detail ?? defaultMessage);
    this.status = status;
    this.problem = problem;
  }
}

/**
 * Returns whether `error` is transient, so that a retry may succeed.
 * @param {unknown} error
 */
export function isRetryable(error) {
  return error instanceof ApiError && RETRYABLE_STATUSES.includes(error.status);
}

/**
 * A template tag that percent-encodes each of `values`.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export function encodePath(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * Returns `fields` as a query string, omitting empty values.
 * @param {Record<string, string>} fields
 */
export function buildQueryString(fields) {
  return String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
}

/** @param {number} durationMs */
export function sleep(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

/** @returns {never} */
function throwNetworkError() {
  throw new ApiError(NO_RESPONSE);
}

/**
 * Sends an authenticated request. Throws `ApiError` unless the status is 2xx.
 * @param {string} route Relative to `v1/`.
 * @param {RequestInit & {headers?: Record<string, string>}} options
 */
export async function sendRequest(route, options) {
  const requestToken = token;
  const headers = { ...options.headers, Authorization: `Bearer ${requestToken}` };
  const response = await fetch(`v1/${route}`, { ...options, headers, cache: "no-store" }).catch(
    throwNetworkError,
  );
  if (response.ok) return response;
  if (response.status === 401 && requestToken === token)
    apiEvents.dispatchEvent(new Event("unauthenticated"));
  throw new ApiError(response.status, await response.json().catch(() => ({})));
}

/**
 * Sends a request with a timeout, and parses the response body.
 * @template Result
 * @param {string} route
 * @param {Parameters<typeof sendRequest>[1]} options
 * @returns {Promise<Result>}
 */
async function fetchJson(route, options) {
  const response = await sendRequest(route, {
    ...options,
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  return response.json().catch(throwNetworkError);
}

/**
 * @template Result
 * @param {string} route
 * @returns {Promise<Result>}
 */
export function getJson(route) {
  return fetchJson(route, {});
}

/**
 * Posts `body` to `route`. Transient failures are retried with the same idempotency key, so the
 * command takes effect at most once.
 * @template Result
 * @param {string} route
 * @param {object} body
 * @returns {Promise<Result>}
 */
export async function postJson(route, body) {
  const idempotencyKey = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const headers = { "Content-Type": "application/json", "Idempotency-Key": idempotencyKey };
  for (let attempt = 1; ; attempt++) {
    try {
      return await fetchJson(route, { method: "POST", headers, body: JSON.stringify(body) });
    } catch (error) {
      if (!isRetryable(error) || attempt === MAX_WRITE_ATTEMPTS) throw error;
      await sleep(RETRY_DELAY_MS);
    }
  }
}
