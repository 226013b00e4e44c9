// The application shell: the navigation bar and the router.

import { showAlertsPage } from "./alerts.js";
import { ApiError } from "./api.js";
import { showBoardPage } from "./board.js";
import { toastContainer } from "./command.js";
import {
  renderBadge,
  renderBrand,
  renderButton,
  renderLoadingState,
  renderPageHeader,
} from "./components.js";
import { connectionEvents, isConnected } from "./connection.js";
import { h, updateChildren } from "./dom.js";
import { formatError } from "./errors.js";
import { LOCAL_TIME_ZONE, SECOND, formatNumber, formatTime, sum } from "./format.js";
import { showOrderPage } from "./order.js";
import { showOverviewPage } from "./overview.js";
import { startPolling } from "./polling.js";
import { getCurrentRoute } from "./routes.js";
import { showSearchPage } from "./search.js";
import { caller, hasPermission } from "./session.js";
import { showSinksPage } from "./sinks.js";
import { showStorePicker } from "./store_picker.js";
import { clearStoreCache } from "./stores.js";

/** @param {PageContext} context */
function showBoardOrStorePicker(context) {
  const id = context.id || caller?.store_id;
  return id ? showBoardPage({ ...context, id }) : showStorePicker(context);
}

/**
 * @typedef {object} Page
 * @property {string} name The first segment of the route.
 * @property {string} title
 * @property {import("./session.js").Permission} permission
 * @property {(context: PageContext) => unknown} show
 */

/**
 * The default page is the first that the caller has permission for.
 * @type {Page[]}
 */
const PAGES = [
  { name: "overview", title: "Overview", permission: "monitor", show: showOverviewPage },
  { name: "board", title: "Board", permission: "subscribe", show: showBoardOrStorePicker },
  {
    name: "orders",
    title: "Orders",
    permission: "readOrders",
    show: (context) => (context.id ? showOrderPage(context) : showSearchPage(context)),
  },
  { name: "sinks", title: "Sinks", permission: "monitor", show: showSinksPage },
  { name: "alerts", title: "Alerts", permission: "monitor", show: showAlertsPage },
];

const getAllowedPages = () => PAGES.filter(({ permission }) => hasPermission(permission));

function getCurrentPage() {
  const { page } = getCurrentRoute();
  return page ? PAGES.find(({ name }) => name === page) : getAllowedPages()[0];
}

/**
 * Shows the current route's page in `root`, until `pageController` aborts.
 * @param {HTMLElement} root
 * @param {AbortController} pageController
 */
async function showCurrentPage(root, pageController) {
  /**
   * @param {string} title
   * @param {Child} message
   */
  const showErrorPage = (title, message) =>
    updateChildren(root, renderPageHeader(title, null), h("p", { class: "empty" }, message));
  /** @param {unknown} error */
  const fail = (error) => {
    if (pageController.signal.aborted) return;
    pageController.abort();
    if (!(error instanceof ApiError)) reportError(error);
    const retryButton = renderButton("Try again", () => dispatchEvent(new Event("hashchange")));
    showErrorPage(
      error instanceof ApiError && error.status === 404 ? "Not found" : "Could not load this page",
      [formatError(error), retryButton],
    );
  };
  const page = getCurrentPage();
  if (!page) return showErrorPage("Not found", "This page does not exist.");
  if (!hasPermission(page.permission))
    return showErrorPage("Access denied", `The ${caller?.role} role cannot view this page.`);
  clearStoreCache();
  try {
    await page.show({ ...getCurrentRoute(), root, signal: pageController.signal, fail });
  } catch (error) {
    fail(error);
  }
}

/** @param {Caller} currentCaller */
function renderConnectionBadge(currentCaller) {
  if (!isConnected()) return renderBadge("error", "Reconnecting…");
  return currentCaller.read_only
    ? renderBadge("warning", "Read-only")
    : renderBadge("success", "Live");
}

/** @param {Caller} currentCaller */
function renderReadOnlyBanner({ now }) {
  return h(
    "p",
    { class: "read-only-banner warning" },
    h("strong", {}, `Viewing historical state as of ${formatTime(now, LOCAL_TIME_ZONE, "full")}`),
    ` (${now}). Timers are stopped, and changes are disabled.`,
  );
}

/**
 * Replaces the document's body with the shell for `currentCaller`, and handles navigation until
 * `scope.signal` aborts.
 * @param {Caller} currentCaller
 * @param {TaskScope} scope
 * @param {() => void} signOut
 */
export function showShell(currentCaller, scope, signOut) {
  const { signal } = scope;
  const navbar = h("header", { class: "navbar" });
  let main = h("main");
  let pageController = new AbortController();
  let alertCount = 0;

  function drawNavbar() {
    document.body.classList.toggle("disconnected", !isConnected());
    updateChildren(
      navbar,
      renderButton("Skip to content", () => main.focus(), { class: "skip-link" }),
      renderBrand(),
      h(
        "nav",
        { "aria-label": "Pages" },
        getAllowedPages().map((page) =>
          h(
            "a",
            { href: `#/${page.name}`, "aria-current": page === getCurrentPage() && "page" },
            page.title,
            page.name === "alerts" &&
              alertCount > 0 &&
              h("span", { class: "count error" }, formatNumber(alertCount)),
          ),
        ),
      ),
      h(
        "span",
        { role: "status", "aria-label": "Connection" },
        renderConnectionBadge(currentCaller),
      ),
      h(
        "span",
        { class: "caller-name" },
        currentCaller.name === currentCaller.role
          ? currentCaller.name
          : `${currentCaller.name} · ${currentCaller.role}`,
      ),
      renderButton("Sign out", signOut, { class: "subtle" }),
    );
  }

  function navigate() {
    pageController.abort();
    pageController = new AbortController();
    const newMain = h("main", { tabindex: -1 }, renderLoadingState());
    main.replaceWith(newMain);
    main = newMain;
    document.querySelector("dialog")?.close();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    drawNavbar();
    showCurrentPage(main, pageController);
  }

  /**
   * Focuses the order search when "/" is pressed outside a form control.
   * @param {KeyboardEvent} event
   */
  function handleSearchShortcut(event) {
    const isTyping =
      event.target instanceof Element && event.target.closest("input, select, dialog");
    const isShortcut = event.key === "/" && !event.ctrlKey && !event.metaKey;
    if (!isShortcut || isTyping || !hasPermission("readOrders")) return;
    event.preventDefault();
    const searchInput = main.querySelector("[role=search] input");
    if (searchInput instanceof HTMLElement) searchInput.focus();
    else location.hash = "#/orders";
  }

  toastContainer.replaceChildren();
  document.body.replaceChildren(
    h(
      "div",
      { class: "app-header" },
      navbar,
      currentCaller.read_only && renderReadOnlyBanner(currentCaller),
    ),
    main,
    toastContainer,
  );
  addEventListener("hashchange", navigate, { signal });
  addEventListener("keydown", handleSearchShortcut, { signal });
  connectionEvents.addEventListener("change", drawNavbar, { signal });
  signal.addEventListener("abort", () => pageController.abort());
  if (hasPermission("monitor")) {
    startPolling(scope, "alerts", 5 * SECOND, (/** @type {AlertList} */ { counts }) => {
      alertCount = sum(Object.values(counts));
      drawNavbar();
    });
  }
  navigate();
}
