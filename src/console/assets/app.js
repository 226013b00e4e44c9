// The entry point: handles sign-in and sign-out, and starts the shell.

import { apiEvents } from "./api.js";
import {
  renderBrand,
  renderCaption,
  renderCode,
  renderEmptyState,
  renderField,
  renderNotice,
} from "./components.js";
import { h, renderForm } from "./dom.js";
import { formatError } from "./errors.js";
import { SECOND } from "./format.js";
import { ignoreDoubleClicks } from "./input_guard.js";
import { loadCurrencies } from "./money.js";
import { startPolling } from "./polling.js";
import { takeTokenFromUrl } from "./routes.js";
import { caller, setCaller, setToken, token } from "./session.js";
import { showShell } from "./shell.js";

const INVALID_TOKEN_MESSAGE =
  "That token was not accepted. It may be mistyped, revoked or expired.";

let sessionController = new AbortController();

/**
 * Ends the session and shows the sign-in form, with `message` as an error.
 * @param {string} [message]
 */
function signOut(message) {
  sessionController.abort();
  setToken("");
  const tokenInput = h("input", { type: "password", required: true, autocomplete: "off" });
  document.title = "Sign in · Docket";
  document.body.replaceChildren(
    h(
      "main",
      { class: "sign-in" },
      renderForm(
        { class: "panel" },
        () => signIn(tokenInput.value.trim()),
        renderBrand(),
        h("h1", {}, "Sign in to the console"),
        message && h("div", { role: "alert" }, renderNotice("error", message)),
        renderField("Token", tokenInput),
        h("button", { class: "primary" }, "Sign in"),
        renderCaption([
          "The admin’s token is in ",
          renderCode("admin.token"),
          ", in the data directory. You stay signed in until you close this tab.",
        ]),
      ),
    ),
  );
  tokenInput.focus();
}

/**
 * Starts a session with the token `secret`, and shows the shell once the server accepts it.
 * @param {string} secret
 */
function signIn(secret) {
  // `fetch` throws for an invalid header value, which would be reported as an outage.
  if (!/^[!-~]{1,8000}$/.test(secret)) return signOut(INVALID_TOKEN_MESSAGE);
  sessionController.abort();
  sessionController = new AbortController();
  setToken(secret);
  document.body.replaceChildren(
    h(
      "main",
      { class: "sign-in" },
      renderEmptyState("Connecting…", "The console will load when the server responds."),
    ),
  );
  const scope = {
    signal: sessionController.signal,
    fail: (/** @type {unknown} */ error) => signOut(formatError(error)),
  };
  // Polling keeps the clock skew current, and detects a revoked token on every page.
  startPolling(scope, "caller", 5 * SECOND, async (/** @type {Caller} */ currentCaller) => {
    await loadCurrencies();
    if (scope.signal.aborted) return;
    const previousCaller = caller;
    setCaller(currentCaller);
    if (!previousCaller) return showShell(currentCaller, scope, () => signOut());
    // If another server now has this address and serves a different point in time, start again.
    const hasModeChanged = previousCaller.read_only !== currentCaller.read_only;
    const hasTimeChanged = currentCaller.read_only && previousCaller.now !== currentCaller.now;
    if (hasModeChanged || hasTimeChanged) signIn(secret);
  });
}

ignoreDoubleClicks();
apiEvents.addEventListener("unauthenticated", () => signOut(INVALID_TOKEN_MESSAGE));
addEventListener("hashchange", () => {
  const secret = takeTokenFromUrl();
  if (secret !== null) signIn(secret);
});

const initialToken = takeTokenFromUrl() ?? token;
if (initialToken) signIn(initialToken);
else signOut();
