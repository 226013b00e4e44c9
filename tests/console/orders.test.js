import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { describe, it } from "node:test";
import {
  TABLET_VIEWPORT,
  getButton,
  navigateTo,
  getRegion,
  waitForText,
  setUpSuite,
  getTicket,
} from "./browser.js";
import { MARKUP, waitUntil } from "./test_server.js";

describe("the order pages", () => {
  const { docket, withPage } = setUpSuite();

  it("find an order by each type of id, ignoring extra spaces and a leading #", async () => {
    const storeId = await docket.createStore({ name: "성수점" });
    await docket.createPaidOrder(storeId);
    const orderId = await docket.createPaidOrder(
      storeId,
      { customer_id: "김민지", external_id: "#B 7" },
      "pay/9+1",
    );
    await withPage("#/overview", {}, async (page) => {
      await waitForText(page, "Open orders");
      await page.keyboard.press("/");
      await waitForText(getRegion(page, "Latest orders"), "2 orders");
      const box = page.getByRole("searchbox");
      const queriesByKind = {
        "Order id": ` ${orderId.toUpperCase()} `,
        "Pickup number": "# 2",
        Customer: "김민지 ",
        Payment: "pay/9+1",
        "External id": "#B 7",
      };
      for (const [kind, text] of Object.entries(queriesByKind)) {
        await box.fill(text);
        await box.press("Enter");
        await waitForText(getRegion(page, "Results").locator("tbody"), kind);
        assert.equal(
          await getRegion(page, "Results").getByRole("link").getAttribute("href"),
          `#/orders/${orderId}`,
        );
      }
      await page.getByPlaceholder("All stores").fill("성수");
      await page.getByLabel("Status").selectOption("COMPLETED");
      await getButton(page, "Search").click();
      await waitForText(page, "No orders found");
      assert.ok(page.url().includes(`store=${storeId}`));
      await page.goBack();
      await page.getByRole("link", { name: "#2" }).click();
      await waitForText(getRegion(page, "Details"), orderId);
    });
  });

  it("skip empty result pages, and load more results on request", async () => {
    const storeId = await docket.createStore();
    await Promise.all(Array.from({ length: 51 }, () => docket.createPaidOrder(storeId)));
    /** @param {import("./browser.js").Page} page */
    const prepare = async (page) => {
      await page.route("**/v1/orders?*", (route) => {
        const url = route.request().url();
        return url.includes("cursor=")
          ? route.continue({ url: url.replace("&cursor=first", "") })
          : route.fulfill({ json: { orders: [], next_cursor: "first" } });
      });
    };
    await withPage(`#/orders?store=${storeId}`, { prepare }, async (page) => {
      await waitForText(page, "50 orders so far");
      await getButton(page, "Load more").click();
      await waitForText(page, /^51 orders$/);
      assert.equal(await getButton(page, "Load more").count(), 0);
    });
  });

  it("explain an accept after the timeout, and draw the timeline to scale", async () => {
    const storeId = await docket.createStore({ timeouts: { accept: "300ms" } });
    const { token } = await docket.issueToken("terminal", storeId);
    const orderId = await docket.createPaidOrder(storeId);
    await waitUntil(
      "the order times out",
      async () => (await docket.getOrder(orderId)).refunds.length,
    );
    await docket.call(
      "POST",
      `orders/${orderId}/accept`,
      { reason: "늦었어요" },
      { token, status: 409 },
    );
    await withPage(`#/orders/${orderId}`, {}, async (page) => {
      await waitForText(page, "the customer is being refunded ₩4,500");
      const [refund] = (await docket.getOrder(orderId)).refunds;
      await docket.call("POST", `orders/${orderId}/refunds/${refund?.refund_id}/complete`, {});
      await waitForText(
        page,
        /terminal-1 tried to accept .* after the accept timeout\. That was too late, so the customer was refunded ₩4,500\./,
      );

      const { timeline, refusals } = await docket.getOrder(orderId);
      const times = [...timeline, ...refusals].map(({ at }) => Date.parse(at));
      const [placedAt = 0, paidAt = 0, timedOutAt = 0, refundedAt = 0, failedAt = 0] = times;
      const delayMs = failedAt - timedOutAt;
      const seoulTime = new Date(failedAt + 9 * 3_600_000).toISOString().slice(11, 23);
      const row = page.getByRole("table", { name: "Steps" }).getByRole("row").nth(4);
      const [time, gap, description, actor] = await row.getByRole("cell").allInnerTexts();
      assert.ok(time?.startsWith(seoulTime), time);
      assert.equal(gap, delayMs < 1000 ? `+${delayMs} ms` : `+${(delayMs / 1000).toFixed(3)} s`);
      assert.match(`${description} ${actor}`, /^Failed: tried to accept.*늦었어요.* terminal-1$/s);
      await waitForText(getRegion(page, "Timeline"), "Times in Asia/Seoul");

      const barWidths = await page
        .locator(".status-bar")
        .evaluateAll((bars) =>
          bars.map((bar) => /** @type {SVGRectElement} */ (bar).getBBox().width),
        );
      const markerX = await page
        .locator('[data-key="Failed commands"] .marker')
        .evaluate((marker) => /** @type {SVGSVGElement} */ (marker).x.baseVal.value);
      const pixelsPerMs =
        barWidths.reduce((total, width) => total + width) / (refundedAt - placedAt);
      const durationsMs = [
        paidAt - placedAt,
        timedOutAt - paidAt,
        refundedAt - timedOutAt,
        failedAt - placedAt,
      ];
      assert.ok(barWidths.length === 3 && pixelsPerMs > 0);
      for (const [index, pixels] of [...barWidths, markerX].entries()) {
        assert.ok(
          Math.abs(pixels - pixelsPerMs * (durationsMs[index] ?? NaN)) < 1,
          `bar widths ${barWidths} and marker x ${markerX} are not proportional to ${durationsMs} ms`,
        );
      }
    });
  });

  it("show a timeout under auto_complete as a completion", async () => {
    const storeId = await docket.createStore({
      timeouts: { accept: "30m", pickup: "300ms" },
      fulfillments: { pickup: { auto_complete: true } },
    });
    const orderId = await docket.createPaidOrder(storeId);
    for (const step of ["accept", "start", "ready"])
      await docket.call("POST", `orders/${orderId}/${step}`, {});
    await withPage(`#/orders/${orderId}`, {}, async (page) => {
      await waitForText(page.getByRole("table", { name: "Steps" }), "Completed automatically");
      await docket.call("POST", `orders/${orderId}/no_show`, {}, { status: 409 });
      await waitForText(page, /tried to mark a no-show .* after it was completed automatically\./);
      assert.equal(await page.getByText(/pickup timeout/i).count(), 0);
    });
  });

  it("show a fractional tax rate exactly", async () => {
    const storeId = await docket.createStore({ tax: { rate_bp: 887.55, included: true } });
    const orderId = await docket.createPaidOrder(storeId);
    await withPage(`#/orders/${orderId}`, {}, (page) =>
      waitForText(getRegion(page, "Items"), "Tax 8.8755%"),
    );
  });

  it("show the customer who claims a guest's order, which stays on the board", async () => {
    const storeId = await docket.createStore();
    const guestCart = `guest:${randomUUID()}`;
    const line = { store_id: storeId, sku: "latte", quantity: 1 };
    await docket.call("POST", `carts/${guestCart}/lines`, line);
    const { orders } = await docket.call("POST", `carts/${guestCart}/checkout`, {});
    const orderId = orders[0].order_id;
    await docket.call("POST", `orders/${orderId}/payments`, { payment_id: "pay", amount: 4500 });
    await withPage(`#/board/${storeId}`, {}, async (boardPage) => {
      await getTicket(boardPage, "New", 1).waitFor();
      await withPage(`#/orders/${orderId}`, {}, async (page) => {
        await waitForText(getRegion(page, "Details"), orderId);
        await docket.call("POST", "carts/user:minji/merge", { from: guestCart });
        await getRegion(page, "Details").getByRole("link", { name: "minji" }).waitFor();
      });
      await docket.call("POST", `orders/${orderId}/accept`, {});
      await waitForText(getTicket(boardPage, "Accepted", 1), "카페 라떼");
    });
  });

  it("show each currency exactly, with ISO 4217's decimals", async () => {
    /** @type {[string, number, string][]} */
    const cases = [
      ["KRW", 4500, "₩4,500"],
      ["USD", 450, "$4.50"],
      ["KWD", 1005, "KWD\u00a01.005"],
      ["IQD", 5, "IQD\u00a00.005"],
      ["USD", Number.MAX_SAFE_INTEGER, "$90,071,992,547,409.91"],
    ];
    for (const [currency, price] of cases) {
      await docket.createPaidOrder(
        await docket.createStore({ currency, price_overrides: { latte: price } }),
        {
          customer_id: "traveller",
        },
      );
    }
    await withPage("#/orders?q=traveller", {}, async (page) => {
      await waitForText(page, "5 orders");
      assert.deepEqual(
        (await page.locator("td:last-child").allInnerTexts()).sort(),
        cases.map(([, , text]) => text).sort(),
      );
    });
  });

  it("render markup as text, and wrap long words at a tablet's width", async () => {
    const text = MARKUP + "W".repeat(80);
    const storeId = await docket.createStore({ name: text });
    const orderId = await docket.createPaidOrder(
      storeId,
      { note: text, customer_id: text, lines: [{ sku: "latte", quantity: 1, note: text }] },
      text,
    );
    await docket.call("POST", `orders/${orderId}/accept`, { reason: text });
    await docket.call("POST", `stores/${storeId}/pause`, { reason: text });
    await withPage(`#/board/${storeId}`, { viewport: TABLET_VIEWPORT }, async (page) => {
      const box = await getButton(getTicket(page, "Accepted", 1), "Cancel #1").boundingBox();
      assert.ok(box && box.width >= 44 && box.height >= 44);
      /** @type {[string, string, number][]} */
      const pages = [
        [`#/board/${storeId}`, "1 open ticket", 4],
        [`#/orders/${orderId}`, "Timeline", 6],
        [`#/orders?store=${storeId}`, "1 order", 2],
        ["#/board", "Filter stores", 1],
        ["#/overview", "Carts", 1],
      ];
      for (const [route, readyText, expectedCount] of pages) {
        await navigateTo(page, route);
        await waitForText(page, readyText);
        assert.equal(await page.getByText(text).count(), expectedCount, route);
        assert.equal(await page.locator("main img, main b").count(), 0, route);
        const overflowCount = await page
          .locator("html, .scroll-container, .ticket")
          .evaluateAll(
            (elements) =>
              elements.filter((element) => element.scrollWidth > element.clientWidth).length,
          );
        assert.equal(overflowCount, 0, route);
      }
    });
  });

  it("show Not found for an unknown order id", async () => {
    await withPage(
      "#/orders/01945f6e-3c00-7000-8000-000000000000",
      { expectedError: /status of 404/ },
      async (page) => {
        assert.equal(await page.getByRole("heading", { level: 1 }).innerText(), "Not found");
      },
    );
  });
});
