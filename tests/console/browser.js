// Starts a server and Chromium for one test file, and provides locators and the checks that apply
// to every page.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before } from "node:test";
import { chromium } from "playwright-core";
import { TestServer, TEST_TIMEOUT_MS } from "./test_server.js";

/**
 * @typedef {import("playwright-core").Page} Page
 * @typedef {import("playwright-core").Locator} Locator
 */

/**
 * @typedef {object} PageOptions
 * @property {string} [token] Defaults to the admin's token.
 * @property {{width: number, height: number}} [viewport]
 * @property {RegExp} [expectedError] Matches the errors that the page may log.
 * @property {(page: Page) => Promise<unknown>} [prepare] Runs before the console is loaded.
 */

export const LAPTOP_VIEWPORT = { width: 1366, height: 768 };
export const TABLET_VIEWPORT = { width: 820, height: 1180 };

function findChromium() {
  const executablePath = process.env.PATH?.split(delimiter)
    .map((directory) => join(directory, "chromium"))
    .find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH; tests/run installs it");
  return executablePath;
}

export function launchChromium() {
  return chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu"] });
}

/**
 * Registers hooks that start and stop the server and the browser. Call it inside a `describe`.
 * `getConfig` returns the server's TOML configuration.
 * @param {() => string | Promise<string>} getConfig
 */
export function setUpSuite(getConfig = () => "") {
  const docket = new TestServer();
  /** @type {import("playwright-core").Browser} */
  let browser;
  before(async () => {
    await docket.initialize(await getConfig());
    browser = await launchChromium();
  });
  after(() => Promise.all([browser?.close(), docket.close()]));

  /**
   * Opens the console at `route` and runs `callback`. Fails if the page logs an error that does not
   * match `expectedError`, opens a native dialog, requests another origin, or puts the token in a
   * URL.
   * @param {string} route
   * @param {PageOptions} options
   * @param {(page: Page) => Promise<void>} callback
   */
  async function withPage(
    route,
    { token = docket.token, viewport = LAPTOP_VIEWPORT, expectedError, prepare },
    callback,
  ) {
    const page = await browser.newPage({ viewport, timezoneId: "America/Chicago" });
    page.setDefaultTimeout(TEST_TIMEOUT_MS);
    /** @type {string[]} */
    const violations = [];
    page.on("pageerror", (error) => violations.push(String(error.stack)));
    page.on("dialog", (dialog) => violations.push(`alert: ${dialog.message()}`));
    page.on("console", (message) => {
      if (message.type() === "error" && !expectedError?.test(message.text()))
        violations.push(message.text());
    });
    page.on("request", (request) => {
      const url = request.url();
      if (!url.startsWith(`${docket.origin}/`) || (token && url.includes(token)))
        violations.push(url);
    });
    try {
      await prepare?.(page);
      if (route)
        await page.addInitScript((secret) => sessionStorage.setItem("docket.token", secret), token);
      await page.goto(`${docket.origin}/console${route || (token && `#token=${token}`)}`);
      await callback(page);
    } finally {
      await page.close();
      assert.deepEqual(violations, []);
    }
  }
  return { docket, withPage };
}

/**
 * Waits until `text` is visible in `scope`.
 * @param {Page | Locator} scope
 * @param {string | RegExp} text
 */
export function waitForText(scope, text) {
  return scope.getByText(text).first().waitFor();
}

/**
 * @param {Page | Locator} scope
 * @param {string} name
 */
export function getButton(scope, name) {
  return scope.getByRole("button", { name, exact: true });
}

/**
 * @param {Page} page
 * @param {string} name
 */
export function getRegion(page, name) {
  return page.getByRole("region", { name, exact: true });
}

/**
 * @param {Page} page
 * @param {string} column
 * @param {number} pickupNumber
 */
export function getTicket(page, column, pickupNumber) {
  return getRegion(page, column).getByRole("article", {
    name: `Ticket #${pickupNumber}`,
    exact: true,
  });
}

/**
 * @param {Page} page
 * @param {string} route
 */
export function navigateTo(page, route) {
  return page.evaluate((hash) => void (location.hash = hash), route);
}

/** @param {Locator} locator */
export function hasFocus(locator) {
  return locator.evaluate((element) => element === document.activeElement);
}
