import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, it } from "node:test";
import { getButton, navigateTo, getRegion, waitForText, setUpSuite } from "./browser.js";
import { waitUntil } from "./test_server.js";

describe("after a restore", () => {
  const { docket, withPage } = setUpSuite(() => `restart_grace = "1ms"`);

  it("clearing timeout_held warns of the refund, and the timeout is attributed to the outage", async () => {
    const orderId = await docket.createPaidOrder(
      await docket.createStore({ timeouts: { accept: "300ms" } }),
    );
    await waitUntil(
      "the order times out",
      async () => (await docket.getOrder(orderId)).refunds.length,
    );
    const { payments } = await docket.getOrder(orderId);
    docket.runCommand("backup", "--data-dir=data", "--to=backup");
    await docket.restoreBackup("--from=backup", `--until=${payments[0]?.at}`);
    await withPage("#/alerts", {}, async (page) => {
      const panel = getRegion(page, "Timeout held");
      assert.equal(await panel.getByRole("link").getAttribute("href"), `#/orders/${orderId}`);
      await getButton(panel, "Clear").press("Enter");
      await waitForText(page.getByRole("dialog"), /times out immediately.* is then refunded/);
      assert.equal((await docket.getOrder(orderId)).status, "PENDING_STORE_ACCEPT");
      await getButton(page, "Clear alert").click();
      await panel.waitFor({ state: "detached" });

      await navigateTo(page, `#/orders/${orderId}`);
      await waitForText(
        page,
        "when the accept timeout was due. The store did not cause this timeout.",
      );
      await waitForText(
        page.getByRole("table", { name: "Steps" }),
        "Accept timeout, server unavailable",
      );
      assert.equal(await page.getByText("server_unavailable").count(), 0);
    });
  });

  it("an order of release 0.1.0 lists its options without a group", async () => {
    await docket.restoreBackup(`--from=${join(import.meta.dirname, "../formats/v1")}`);
    /** @type {{orders: Ticket[]}} */
    const { orders } = await docket.call("GET", "orders");
    const order = orders.find(({ lines }) => lines.some((line) => line.option_details.length > 0));
    assert.ok(order);
    await withPage(`#/orders/${order.order_id}`, {}, (page) =>
      waitForText(getRegion(page, "Items"), /^Large$/),
    );
  });
});
