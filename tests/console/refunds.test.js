import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  TABLET_VIEWPORT,
  getButton,
  getRegion,
  waitForText,
  setUpSuite,
  getTicket,
} from "./browser.js";
import { waitUntil } from "./test_server.js";

const LINES = [
  { sku: "latte", quantity: 3 },
  { sku: "burger", quantity: 1 },
];

/**
 * Returns the text of each line in `scope`, with single spaces.
 * @param {import("./browser.js").Locator} scope
 */
async function readLines(scope) {
  const texts = await scope.getByRole("listitem").allInnerTexts();
  return texts.map((text) => text.replace(/\s+/g, " "));
}

describe("refunds", () => {
  const { docket, withPage } = setUpSuite();

  async function createAcceptedOrder() {
    const storeId = await docket.createStore();
    const orderId = await docket.createPaidOrder(storeId, { lines: LINES });
    await docket.call("POST", `orders/${orderId}/accept`, {});
    return { storeId, orderId };
  }

  /**
   * Refunds one unit, and resolves to the refund's id.
   * @param {string} orderId
   * @param {number} line_id
   */
  async function refundUnit(orderId, line_id) {
    const lines = [{ line_id, quantity: 1 }];
    const { refund_id } = await docket.call("POST", `orders/${orderId}/refunds`, { lines });
    return refund_id;
  }

  it("change the quantities on the board, live and after a reload, until they fail permanently", async () => {
    const { storeId, orderId } = await createAcceptedOrder();
    await withPage(`#/board/${storeId}`, { viewport: TABLET_VIEWPORT }, async (page) => {
      const card = getTicket(page, "Accepted", 1);
      await card.waitFor();
      const latteRefund = await refundUnit(orderId, 1);
      const burgerRefund = await refundUnit(orderId, 2);
      const expected = ["2× 카페 라떼 1 of 3 refunded: make 2", "0× Burger Refunded: do not make"];
      await waitForText(card, "₩12,500 refunded");
      assert.deepEqual(await readLines(card), expected);
      assert.ok(await card.evaluate((element) => element.scrollWidth <= element.clientWidth));
      await page.reload();
      await waitForText(card, "₩12,500 refunded");
      assert.deepEqual(await readLines(card), expected);

      await getButton(card, "Cancel #1").press("Enter");
      await waitForText(page.getByRole("dialog"), "The customer is refunded ₩9,000.");
      await getButton(page, "Go back").press("Enter");

      await docket.call("POST", `orders/${orderId}/refunds/${latteRefund}/fail`, {});
      await docket.call("POST", `orders/${orderId}/refunds/${burgerRefund}/fail`, {
        permanent: true,
      });
      await waitForText(card, "₩4,500 refunded");
      assert.deepEqual(await readLines(card), [expected[0], "1× Burger"]);
      await docket.call("POST", `orders/${orderId}/refunds/${latteRefund}/fail`, {
        permanent: true,
      });
      await waitUntil("no refund is shown", async () => !/refunded/i.test(await card.innerText()));
      assert.deepEqual(await readLines(card), ["3× 카페 라떼", "1× Burger"]);
    });
  });

  it("by amount keep the ticket's lines", async () => {
    const { storeId, orderId } = await createAcceptedOrder();
    await withPage(`#/board/${storeId}`, {}, async (page) => {
      const card = getTicket(page, "Accepted", 1);
      await card.waitFor();
      await docket.call("POST", `orders/${orderId}/refunds`, { amount: 500 });
      await waitForText(card, "₩500 refunded");
      await docket.call("POST", `orders/${orderId}/refunds`, {});
      await waitForText(card, "Refunded in full");
      assert.deepEqual(await readLines(card), ["3× 카페 라떼", "1× Burger"]);
    });
  });

  it("appear on the board when a later command's response arrives before their event", async () => {
    const { storeId, orderId } = await createAcceptedOrder();
    await withPage(`#/board/${storeId}`, {}, async (page) => {
      await getTicket(page, "Accepted", 1).waitFor();
      /** @type {import("playwright-core").Route[]} */
      const interceptedRequests = [];
      await page.route("**/events", (route) => interceptedRequests.push(route));
      // The console closes its feed on this event, and then reconnects.
      await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
      await waitUntil("the feed reconnects", () => interceptedRequests.length);
      await refundUnit(orderId, 1);
      await getButton(page, "Start #1").press("Enter");
      await getTicket(page, "Preparing", 1).waitFor();
      await interceptedRequests[0]?.continue();
      await waitForText(getTicket(page, "Preparing", 1), "1 of 3 refunded: make 2");
    });
  });

  it("are not shown to a display", async () => {
    const { storeId, orderId } = await createAcceptedOrder();
    const { token } = await docket.issueToken("display", storeId);
    await withPage("", { token }, async (page) => {
      await getTicket(page, "Accepted", 1).waitFor();
      await refundUnit(orderId, 1);
      await docket.call("POST", `orders/${orderId}/start`, {});
      assert.equal(await getTicket(page, "Preparing", 1).innerText(), "#1");
    });
  });

  it("appear on the order page, with the provider's id of a recorded refund", async () => {
    const { orderId } = await createAcceptedOrder();
    await withPage(`#/orders/${orderId}`, {}, async (page) => {
      const items = getRegion(page, "Items");
      await items.waitFor();
      const refundId = await refundUnit(orderId, 1);
      await waitForText(items, "−₩4,500");
      assert.deepEqual(await readLines(items), [
        "3× 카페 라떼 1 of 3 refunded ₩13,500",
        "1× Burger ₩8,000",
      ]);

      await docket.call("POST", `orders/${orderId}/refunds/${refundId}/fail`, { permanent: true });
      const record = { payment_id: "pay", amount: 700, external_refund_id: "re-1" };
      await docket.call("POST", `orders/${orderId}/refunds/record`, record);
      await waitForText(items, "−₩700");
      assert.deepEqual(await readLines(items), ["3× 카페 라떼 ₩13,500", "1× Burger ₩8,000"]);
      await waitForText(page.getByRole("table", { name: "Steps" }), "Refund recorded");
      await waitForText(getRegion(page, "Payments and refunds"), "Provider’s id re-1");
    });
  });
});
