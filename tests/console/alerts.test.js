import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { describe, it } from "node:test";
import { getButton, getRegion, waitForText, setUpSuite } from "./browser.js";
import { waitUntil } from "./test_server.js";

/**
 * Returns the `href` of each link in `scope`.
 * @param {import("./browser.js").Locator} scope
 */
function readLinks(scope) {
  return scope
    .getByRole("link")
    .evaluateAll((links) => links.map((link) => link.getAttribute("href")));
}

describe("the alerts page", () => {
  const { docket, withPage } = setUpSuite();

  it("lists each failed payment report with a link to its order, and clears one alert at a time", async () => {
    const orderId = await docket.createPaidOrder(await docket.createStore());
    const route = `orders/${orderId}/payments`;
    for (const amount of [1, 2]) {
      await docket.call("POST", route, { payment_id: "pay", amount }, { status: 409 });
      await docket.call("POST", route, { payment_id: "bad", amount: -amount }, { status: 400 });
    }
    await withPage("#/alerts", {}, async (page) => {
      const panel = getRegion(page, "Payment report failed");
      await waitForText(panel, "4 alerts");
      assert.deepEqual(await readLinks(panel), [`#/orders/${orderId}`, `#/orders/${orderId}`]);
      assert.equal(await panel.getByRole("cell", { name: "Unreadable", exact: true }).count(), 2);
      const secondCharge = panel.getByRole("row").filter({ hasText: /payment pay of \D*2\b/ });
      await getButton(secondCharge, "Clear").press("Enter");
      await getButton(page, "Clear alert").click();
      await waitForText(panel, "3 alerts");
      assert.equal(await secondCharge.count(), 0);
    });
  });

  it("does not clear an alert that was raised again after the dialog opened", async () => {
    const orderId = await docket.createPaidOrder(await docket.createStore());
    const refundId = randomUUID();
    await docket.call("POST", `orders/${orderId}/refunds/${refundId}/fail`, {}, { status: 404 });
    await withPage("#/alerts", { expectedError: /status of 409/ }, async (page) => {
      const row = page.getByRole("row").filter({ hasText: refundId });
      await getButton(row, "Clear").press("Enter");
      await waitForText(page.getByRole("dialog"), "refund.fail of refund");
      await docket.call(
        "POST",
        `orders/${orderId}/refunds/${refundId}/complete`,
        {},
        { status: 404 },
      );
      await getButton(page, "Clear alert").click();
      await waitForText(
        page.getByRole("alert"),
        "Could not clear the alert. The alert was raised again.",
      );
      await waitForText(row, "refund.complete of refund");
      await getButton(row, "Clear").press("Enter");
      await getButton(page, "Clear alert").click();
      await row.waitFor({ state: "detached" });
    });
  });

  it("links an unknown refund to its order, whichever id is the subject", async () => {
    const orderId = await docket.createPaidOrder(await docket.createStore());
    await docket.call(
      "POST",
      `orders/${orderId}/refunds/${randomUUID()}/complete`,
      {},
      { status: 404 },
    );
    const route = `orders/${orderId}/refunds/record`;
    for (const external_refund_id of ["re-1", "re-2"]) {
      const record = { payment_id: "unknown", amount: 1, external_refund_id };
      await docket.call("POST", route, record, { status: 404 });
    }
    await docket.call("POST", route, { amount: "one" }, { status: 400 });
    await withPage("#/alerts", {}, async (page) => {
      const panel = getRegion(page, "Refund report failed");
      await waitForText(panel, "record it with refund.record");
      await waitForText(panel, /^Unreadable$/);
      assert.deepEqual(await readLinks(panel), Array(3).fill(`#/orders/${orderId}`));
    });
  });

  it("links a reused payment to both of its orders", async () => {
    const store_id = await docket.createStore();
    const { token } = await docket.issueToken("payments");
    const lines = [{ sku: "latte", quantity: 1 }];
    for (let index = 0; index < 2; index++) {
      const { order_id, total } = await docket.call("POST", "orders", { store_id, lines });
      const payment = { payment_id: "charge/1a", amount: total };
      await docket.call("POST", `orders/${order_id}/payments`, payment, { token });
    }
    // Payments are compared at the next periodic checkpoint.
    await waitUntil("payment_reused is raised", async () => {
      const { counts } = await docket.call("GET", "alerts");
      return counts.payment_reused;
    });
    await withPage("#/alerts", {}, async (page) => {
      const panel = getRegion(page, "Payment used twice");
      await getButton(panel, "Clear").waitFor();
      await panel.getByRole("link", { name: "charge/1a" }).click();
      await waitForText(getRegion(page, "Results"), "2 orders");
    });
  });
});
