import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  getButton,
  navigateTo,
  hasFocus,
  getRegion,
  waitForText,
  setUpSuite,
  getTicket,
} from "./browser.js";
import { STORE_SETTINGS, waitUntil } from "./test_server.js";

describe("the board", () => {
  const { docket, withPage } = setUpSuite();

  it("shows a ticket when its order is paid, and advances it to pickup", async () => {
    const storeId = await docket.createStore();
    const { token } = await docket.issueToken("terminal", storeId);
    await withPage("", { token }, async (page) => {
      await waitForText(page, "0 open tickets");
      assert.deepEqual(await page.getByRole("navigation").getByRole("link").allInnerTexts(), [
        "Board",
        "Orders",
      ]);
      const lines = [{ sku: "latte", quantity: 2, options: ["shot", "shot"], note: "덜 달게" }];
      const orderId = await docket.createPaidOrder(storeId, { lines });
      assert.match(
        await getTicket(page, "New", 1).innerText(),
        /(30:0\d|2\d:\d\d)\s+to accept\s+2×\s+카페 라떼\s+추가: 샷 추가 ×2\s+덜 달게.*₩9,000/s,
      );
      for (const name of ["Accept #1", "Start #1", "Ready #1", "Pick up #1", "Hand over"])
        await getButton(page, name).click();
      await waitForText(page, "0 open tickets");
      const { status, timeline } = await docket.getOrder(orderId);
      assert.deepEqual([status, timeline.at(-1)?.actor], ["COMPLETED", "terminal-1"]);
    });
  });

  it("accepts an order by keyboard, and ignores a second Enter", async () => {
    const storeId = await docket.createStore();
    const orderId = await docket.createPaidOrder(storeId);
    await withPage(`#/board/${storeId}`, {}, async (page) => {
      await waitUntil("Tab reaches the button", async () => {
        await page.keyboard.press("Tab");
        return hasFocus(getButton(page, "Accept #1"));
      });
      await page.keyboard.press("Enter");
      assert.ok(await hasFocus(getTicket(page, "Accepted", 1)));
      await page.keyboard.press("Enter");
      await docket.createPaidOrder(storeId);
      await getTicket(page, "New", 2).waitFor();
      assert.equal((await docket.getOrder(orderId)).status, "ACCEPTED");
    });
  });

  it("ignores a click on a ticket that has just moved under the pointer", async () => {
    const storeId = await docket.createStore();
    const firstOrderId = await docket.createPaidOrder(storeId);
    const secondOrderId = await docket.createPaidOrder(storeId);
    await withPage(`#/board/${storeId}`, {}, async (page) => {
      await getButton(page, "Accept #1").hover();
      const box = await getButton(page, "Accept #1").boundingBox();
      assert.ok(box);
      const center = { x: box.x + box.width / 2, y: box.y + box.height / 2 };
      // Pausing animations keeps the pointer blocked for as long as the test needs.
      const devtools = await page.context().newCDPSession(page);
      await devtools.send("Animation.setPlaybackRate", { playbackRate: 0 });
      await page.mouse.click(center.x, center.y);
      await getTicket(page, "Accepted", 1).waitFor();
      assert.deepEqual(await getButton(page, "Accept #2").boundingBox(), box);
      await page.mouse.click(center.x, center.y);
      await devtools.send("Animation.setPlaybackRate", { playbackRate: 1 });

      // The second click of a slow double click.
      await getButton(page, "Accept #2").hover();
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });

      await getButton(page, "Start #1").click();
      await getTicket(page, "Preparing", 1).waitFor();
      assert.deepEqual((await docket.getOrder(firstOrderId)).refusals, []);
      assert.equal((await docket.getOrder(secondOrderId)).status, "PENDING_STORE_ACCEPT");
    });
  });

  it("asks for confirmation before a refund, and shows a failed command's error", async () => {
    const storeId = await docket.createStore();
    const firstOrderId = await docket.createPaidOrder(storeId);
    const secondOrderId = await docket.createPaidOrder(storeId);
    await withPage(`#/board/${storeId}`, { expectedError: /status of 409/ }, async (page) => {
      await getButton(page, "Reject #2").press("Enter");
      await waitForText(page.getByRole("dialog"), "₩4,500");
      await page.keyboard.press("Enter");
      await page.getByRole("dialog").waitFor({ state: "detached" });
      assert.equal((await docket.getOrder(secondOrderId)).status, "PENDING_STORE_ACCEPT");

      await getButton(page, "Reject #2").click();
      await page.getByLabel("Reason").fill("우유가 없어요");
      await page.getByLabel("카페 라떼").check();
      await getButton(page, "Reject and refund").click();
      await waitForText(page, "#2 rejected");
      assert.equal((await docket.getOrder(secondOrderId)).timeline.at(-1)?.reason, "우유가 없어요");
      assert.equal((await docket.call("GET", `stores/${storeId}/menu`)).items[0].available, false);

      await getButton(page, "Reject #1").press("Enter");
      await docket.call("POST", `orders/${firstOrderId}/accept`, {});
      await getButton(page, "Reject and refund").click();
      await waitForText(
        page.getByRole("alert"),
        "Could not reject #1. The order is now “Accepted”.",
      );
    });
  });

  it("retries a command with the same idempotency key when its response is lost", async () => {
    const storeId = await docket.createStore();
    const orderId = await docket.createPaidOrder(storeId);
    await withPage(`#/board/${storeId}`, { expectedError: /net::ERR_/ }, async (page) => {
      await page.route("**/accept", (route) => route.fetch().then(() => route.abort()), {
        times: 1,
      });
      await getButton(page, "Accept #1").press("Enter");
      await waitForText(page, "#1 accepted");
      assert.deepEqual((await docket.getOrder(orderId)).refusals, []);
    });
  });

  it("pauses and resumes the store", async () => {
    const storeId = await docket.createStore();
    await withPage(`#/board/${storeId}`, {}, async (page) => {
      await getButton(page, "Pause orders").press("Enter");
      await page.getByLabel("Reason").fill("그라인더 고장");
      await getButton(page, "Pause store").click();
      await waitForText(page, /Paused until .*\d\d:\d\d\. 그라인더 고장/);
      await getButton(page, "Resume orders").press("Enter");
      await getButton(page, "Pause orders").waitFor();
      assert.equal((await docket.call("GET", `stores/${storeId}`)).state.paused, false);
    });
  });

  for (const role of ["admin", "display"]) {
    it(`shows the pause of require_terminal to the ${role} role until a terminal connects`, async () => {
      const storeId = await docket.createStore();
      const { token } = role === "admin" ? docket : await docket.issueToken(role, storeId);
      const terminal = await docket.issueToken("terminal", storeId);
      await withPage(`#/board/${storeId}`, { token }, async (page) => {
        await waitForText(page, "0 open tickets");
        await docket.call("PUT", `stores/${storeId}`, {
          ...STORE_SETTINGS,
          require_terminal: true,
        });
        const notice = page.getByText(role === "admin" ? "No terminal is connected" : "Paused.");
        await notice.waitFor();
        await page.reload();
        await notice.waitFor();
        assert.equal(await getButton(page, "Resume orders").count(), 0);
        await withPage("", { token: terminal.token }, () => notice.waitFor({ state: "detached" }));
      });
    });
  }

  it("shows the group name of each option", async () => {
    const storeId = await docket.createStore();
    const options = ["add-onion", "omit-onion", "add-cheese", "add-cheese"];
    const orderId = await docket.createPaidOrder(storeId, {
      lines: [{ sku: "burger", quantity: 1, options }],
    });
    await withPage(`#/board/${storeId}`, {}, async (page) => {
      for (const scope of [getTicket(page, "New", 1), getRegion(page, "Items")]) {
        await waitForText(scope, /^Add: (Onion, Cheese ×2|Cheese ×2, Onion)$/);
        await waitForText(scope, /^Leave out: Onion$/);
        await navigateTo(page, `#/orders/${orderId}`);
      }
    });
  });

  it("paginates a long column, and filters it by pickup number", async () => {
    const storeId = await docket.createStore();
    await Promise.all(Array.from({ length: 60 }, () => docket.createPaidOrder(storeId)));
    await withPage(`#/board/${storeId}`, {}, async (page) => {
      await getButton(page, "Show more (35)").press("Enter");
      await getButton(page, "Show more (10)").waitFor();
      assert.equal(await page.getByRole("article").count(), 50);
      await page.getByLabel("Find a pickup number").focus();
      await page.keyboard.type("5");
      await getTicket(page, "New", 1).waitFor({ state: "detached" });
      await page.keyboard.type("9");
      await getTicket(page, "New", 5).waitFor({ state: "detached" });
      assert.deepEqual(await getRegion(page, "New").locator("h3").allInnerTexts(), ["#59"]);
    });
  });

  it("resumes its feed after the server is killed and restarted", async () => {
    const storeId = await docket.createStore();
    const orderId = await docket.createPaidOrder(storeId);
    await withPage(
      `#/board/${storeId}`,
      { expectedError: /net::ERR_|status of 503/ },
      async (page) => {
        const connection = page.getByRole("status", { name: "Connection" });
        await getTicket(page, "New", 1).waitFor();
        await docket.kill();
        await waitForText(connection, "Reconnecting");
        const resumeRequest = page.waitForRequest(
          (request) => "last-event-id" in request.headers(),
        );
        await docket.start();
        await docket.call("POST", `orders/${orderId}/accept`, {});
        await docket.createPaidOrder(storeId);
        await Promise.all([
          resumeRequest,
          waitForText(connection, "Live"),
          getTicket(page, "Accepted", 1).waitFor(),
          getTicket(page, "New", 2).waitFor(),
        ]);
        assert.equal(await page.getByRole("article").count(), 2);
      },
    );
  });
});
