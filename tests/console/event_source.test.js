// The EventSource sample of docs/reference/events.md, unmodified, in Chromium behind nginx.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { launchChromium } from "./browser.js";
import { TestServer, waitUntil } from "./test_server.js";
import { Nginx } from "./nginx.js";

/** Returns a page that runs the sample. It records each timer's delay, and waits 1% of it. */
function buildSamplePage() {
  const manual = readFileSync(join(import.meta.dirname, "../../docs/reference/events.md"), "utf8");
  const sample = /## In a browser.*?```js\n(.*?)```/s.exec(manual)?.[1];
  assert.ok(sample, "docs/reference/events.md has no js block under 'In a browser'");
  return `<!doctype html><meta charset="utf-8"><script>
    const received = [];
    const delays = [];
    const replaceAll = (orders) => received.push("snapshot " + orders.map((order) => order.pickup_number));
    const update = (event) => received.push(event.type + " " + event.data.pickup_number);
    const nativeSetTimeout = setTimeout;
    window.setTimeout = (callback, delay) => {
      delays.push(delay);
      return nativeSetTimeout(callback, delay / 100);
    };
    ${sample}
  </script>`;
}

test("the manual's EventSource sample resumes after every failure", async (context) => {
  const docket = new TestServer();
  context.after(() => docket.close());
  await docket.initialize("");
  const store = { name: "Gangnam", currency: "KRW", time_zone: "Asia/Seoul", menu_id: "cafe" };
  await docket.call("PUT", "stores/gangnam", store);
  const nginx = new Nginx();
  context.after(() => nginx.close());
  await nginx.configure(buildSamplePage(), docket.origin);
  await nginx.start();
  const browser = await launchChromium();
  context.after(() => browser.close());
  const page = await browser.newPage();

  /** @type {{token: string, token_id: string} | undefined} */
  let credential = await docket.issueToken("display", "gangnam");
  let tokenFailureCount = 0;
  await page.exposeFunction("getToken", () => {
    if (credential) return credential.token;
    tokenFailureCount += 1;
    throw new Error("the login service is unavailable");
  });
  /** @type {number[]} */
  const statuses = [];
  page.on("response", (response) => statuses.push(response.status()));
  let connectionFailureCount = 0;
  page.on("requestfailed", (request) => {
    if (request.failure()?.errorText === "net::ERR_CONNECTION_REFUSED") connectionFailureCount += 1;
  });

  const expected = ["snapshot 1"];
  async function placeOrder() {
    const orderId = await docket.createPaidOrder("gangnam");
    await docket.call("POST", `orders/${orderId}/accept`);
    const { pickup_number } = await docket.getOrder(orderId);
    expected.push(`order.paid ${pickup_number}`, `order.accepted ${pickup_number}`);
  }
  async function assertReceived() {
    const getReceived = () => /** @type {Promise<string[]>} */ (page.evaluate("received"));
    await waitUntil(
      `the page has ${expected}`,
      async () => (await getReceived()).length >= expected.length,
    );
    assert.deepEqual(await getReceived(), expected);
  }

  const firstOrderId = await docket.createPaidOrder("gangnam");
  await docket.call("POST", `orders/${firstOrderId}/accept`);
  await page.goto(nginx.origin);
  await assertReceived();

  await context.test("a restart of Docket, with back-off while nginx responds 502", async () => {
    const upstreamAddress = docket.address;
    await docket.kill();
    await waitUntil("nginx has responded 502 eight times", () => {
      return statuses.filter((status) => status === 502).length >= 8;
    });
    const delays = /** @type {number[]} */ (await page.evaluate("delays"));
    for (const [index, limit] of [1000, 2000, 4000, 8000, 16_000, 30_000, 30_000].entries()) {
      const delay = delays[index] ?? 0;
      assert.ok(delay >= limit / 2 && delay <= limit, `delay ${index} of ${delays}`);
    }
    // On another port, Docket takes an order that the page cannot receive live.
    docket.address = "127.0.0.1:0";
    await docket.start();
    await placeOrder();
    await docket.kill();
    docket.address = upstreamAddress;
    await docket.start();
    await assertReceived();
    await placeOrder();
    await assertReceived();
  });

  await context.test("a restart of nginx, with the back-off reset", async () => {
    await page.evaluate("delays.length = 0");
    await nginx.kill();
    await waitUntil("a connection is refused", () => connectionFailureCount > 0);
    assert.ok(await page.evaluate("delays[0] <= 1000"));
    await placeOrder();
    await nginx.start();
    await assertReceived();
  });

  await context.test("a revoked token, and a getToken that fails", async () => {
    await docket.call("DELETE", `tokens/${credential?.token_id}`);
    await waitUntil("Docket has responded 401", () => statuses.includes(401));
    credential = undefined;
    await waitUntil("getToken has failed", () => tokenFailureCount > 0);
    await placeOrder();
    credential = await docket.issueToken("display", "gangnam");
    await assertReceived();
    await placeOrder();
    await assertReceived();
  });
});
