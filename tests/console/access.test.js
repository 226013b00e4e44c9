import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { describe, it } from "node:test";
import { getButton, navigateTo, waitForText, setUpSuite, getTicket } from "./browser.js";

describe("access", () => {
  const { docket, withPage } = setUpSuite();

  it("serves every asset from the binary", async () => {
    const assetDirectory = new URL("../../src/console/assets/", import.meta.url);
    for (const name of readdirSync(assetDirectory)) {
      const response = await fetch(`${docket.origin}/console/${name}`);
      assert.equal(
        await response.text(),
        readFileSync(new URL(name, assetDirectory), "utf8"),
        name,
      );
    }
  });

  it("removes a link's token from the URL, and keeps the session until sign-out", async () => {
    await withPage("", {}, async (page) => {
      await waitForText(page, "No stores yet");
      assert.equal(page.url(), `${docket.origin}/console`);
      await page.reload();
      await getButton(page, "Sign out").click();
      await page.getByLabel("Token").waitFor();
      assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
    });
  });

  it("rejects an invalid token, and signs out when the token is revoked", async () => {
    const storeId = await docket.createStore();
    const { token, token_id } = await docket.issueToken("terminal", storeId);
    await withPage("", { token: "", expectedError: /status of 401/ }, async (page) => {
      for (const secret of ["wrong", "잘못된 토큰", ` ${token} `]) {
        await page.getByLabel("Token").fill(secret);
        await page.keyboard.press("Enter");
        await waitForText(
          page,
          secret.includes(token) ? "0 open tickets" : "That token was not accepted",
        );
      }
      await navigateTo(page, "#/sinks");
      await waitForText(page, "The terminal role cannot view this page");
      await page.goBack();
      await waitForText(page, "0 open tickets");
      await docket.call("DELETE", `tokens/${token_id}`);
      await waitForText(page.getByRole("alert"), "That token was not accepted");
      assert.equal(await page.getByRole("navigation").count(), 0);
    });
  });

  it("shows no buttons to a viewer, and only pickup numbers to a display", async () => {
    const storeId = await docket.createStore({ name: "해운대점" });
    await docket.createPaidOrder(storeId);
    await withPage("#/board", await docket.issueToken("viewer"), async (page) => {
      await page.getByLabel("Filter stores").fill("운대");
      await page.keyboard.press("Enter");
      await waitForText(getTicket(page, "New", 1), "₩4,500");
      assert.equal(await page.getByRole("main").getByRole("button").count(), 0);
      assert.equal(await page.getByRole("navigation").getByRole("link").count(), 5);
    });
    await withPage("", await docket.issueToken("display", storeId), async (page) => {
      await getTicket(page, "New", 1).waitFor();
      await docket.call("POST", `orders/${await docket.createPaidOrder(storeId)}/accept`, {});
      assert.equal(await getTicket(page, "Accepted", 2).innerText(), "#2");
    });
  });

  it("shows a banner, stopped timers and no buttons on a read-only server", async () => {
    const storeId = await docket.createStore();
    const { deadline } = await docket.getOrder(await docket.createPaidOrder(storeId));
    const now = new Date(Date.parse(deadline ?? "") - 42_000).toISOString();
    const caller = { name: "admin", role: "admin", store_id: null, now, read_only: true };
    await withPage(
      `#/board/${storeId}`,
      { prepare: (page) => page.route("**/v1/caller", (route) => route.fulfill({ json: caller })) },
      async (page) => {
        await waitForText(getTicket(page, "New", 1), "0:42");
        await waitForText(page, now);
        assert.equal(await page.getByRole("main").getByRole("button").count(), 0);
      },
    );
  });

  it("uses the server's clock for countdowns when the browser's clock is wrong", async () => {
    const storeId = await docket.createStore();
    await docket.createPaidOrder(storeId);
    await withPage(
      `#/board/${storeId}`,
      { prepare: (page) => page.clock.setSystemTime(Date.now() + 7_200_000) },
      async (page) => {
        assert.match(await getTicket(page, "New", 1).innerText(), /(30:0\d|2\d:\d\d)\s+to accept/);
      },
    );
  });
});
