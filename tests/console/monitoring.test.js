import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { after, describe, it } from "node:test";
import { getButton, hasFocus, getRegion, waitForText, setUpSuite } from "./browser.js";
import { waitUntil } from "./test_server.js";

describe("monitoring", () => {
  /**
   * The subjects whose events the receiver rejects with status 500.
   * @type {Set<string>}
   */
  const failingSubjects = new Set();
  /** @type {string[]} */
  const deliveredSubjects = [];
  const receiver = createServer(async (request, response) => {
    const { subject } = JSON.parse(await text(request));
    const isAccepted = !failingSubjects.has(subject);
    if (isAccepted) deliveredSubjects.push(subject);
    response.writeHead(isAccepted ? 204 : 500).end();
  });
  const { docket, withPage } = setUpSuite(async () => {
    await once(receiver.listen(0, "127.0.0.1"), "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (receiver.address());
    return `[[sink]]
      name = "payments"
      kind = "webhook"
      url = "http://127.0.0.1:${port}/"
      secret = "whsec_${Buffer.alloc(32).toString("base64")}"
      types = ["refund.requested"]
      retries = ["10ms"]`;
  });
  after(() => void receiver.close());

  it("retries one parked event, and discards another", async () => {
    const storeId = await docket.createStore();
    const retriedOrderId = await docket.createPaidOrder(storeId);
    const discardedOrderId = await docket.createPaidOrder(storeId);
    for (const orderId of [retriedOrderId, discardedOrderId]) {
      failingSubjects.add(orderId);
      await docket.call("POST", `orders/${orderId}/cancel`, {});
    }
    await waitUntil("both events are parked", async () => {
      // An event is parked only while the receiver accepts those of other subjects.
      await docket.call("POST", `orders/${await docket.createPaidOrder(storeId)}/cancel`, {});
      const { sinks } = await docket.call("GET", "sinks");
      return sinks[0].parked.length === 2;
    });
    await withPage("#/alerts", {}, async (page) => {
      await getRegion(page, "Events parked").getByRole("link", { name: "payments" }).click();
      failingSubjects.clear();
      await getButton(page.getByRole("row").filter({ hasText: discardedOrderId }), "Discard").press(
        "Enter",
      );
      await getButton(page, "Discard event").click();
      await waitForText(page, "Event discarded");
      await getButton(page.getByRole("row").filter({ hasText: retriedOrderId }), "Retry").press(
        "Enter",
      );
      await waitForText(page, "0 events");
      await waitUntil("the retried event is delivered", () =>
        deliveredSubjects.includes(retriedOrderId),
      );
      assert.ok(!deliveredSubjects.includes(discardedOrderId));
    });
  });

  it("explains an alert, links to its order, and clears it", async () => {
    const orderId = await docket.createPaidOrder(await docket.createStore());
    await docket.call(
      "POST",
      `orders/${orderId}/payments`,
      { payment_id: "pay", amount: 1 },
      { status: 409 },
    );
    await withPage("#/alerts", {}, async (page) => {
      const alert = getRegion(page, "Payment report failed");
      await waitForText(alert, "The charge may not be recorded");
      assert.equal(await alert.getByRole("link").getAttribute("href"), `#/orders/${orderId}`);
      await getButton(alert, "Clear").press("Enter");
      await getButton(page, "Clear alert").click();
      await alert.waitFor({ state: "detached" });
      assert.equal((await docket.call("GET", "alerts")).counts.approval_refused, undefined);
    });
  });

  it("updates a store's rates and the charts, preserving focus and selection", async () => {
    const busyStoreId = await docket.createStore();
    await Promise.all([docket.createPaidOrder(busyStoreId), docket.createPaidOrder(busyStoreId)]);
    const storeId = await docket.createStore({ name: "판교점" });
    await docket.call("POST", `orders/${await docket.createPaidOrder(storeId)}/accept`, {});
    await withPage("#/overview", {}, async (page) => {
      const rows = page.getByRole("table", { name: "Stores" }).getByRole("row");
      const row = rows.filter({ hasText: "판교점" });
      await row.getByRole("link").focus();
      await row.getByRole("link").selectText();
      // A rejected order moves the store to the top of the table.
      assert.doesNotMatch(await rows.nth(1).innerText(), /판교점/);
      await docket.call("POST", `orders/${await docket.createPaidOrder(storeId)}/reject`, {});
      await waitForText(rows.nth(1), "50.0%");
      assert.deepEqual(await row.getByRole("cell").allInnerTexts(), [
        "판교점",
        "Normal",
        "2",
        "2",
        "▲ 50.0%",
        "0.0%",
        "–",
        "0.0%",
      ]);
      assert.ok(await hasFocus(row.getByRole("link")));
      assert.equal(await page.evaluate(() => String(getSelection())), "판교점");

      await page.getByRole("img", { name: /^Orders.*Placed peaked at [1-9]/ }).waitFor();
      await page.getByRole("img", { name: /^Latency.*Log sync peaked at/ }).waitFor();
    });
  });
});
