// Runs `docket serve` in a temporary directory, and calls its HTTP API.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export const TEST_TIMEOUT_MS = 60_000;
export const MARKUP = `<img src=x onerror="alert(1)"><b>bold</b>`;

export const STORE_SETTINGS = {
  name: "강남역점",
  currency: "KRW",
  time_zone: "Asia/Seoul",
  menu_id: "cafe",
  timeouts: { accept: "30m" },
};

const MENU = {
  items: [
    {
      sku: "latte",
      name: "카페 라떼",
      price: 4500,
      option_groups: [
        {
          id: "extra",
          name: "추가",
          min: 0,
          max: 2,
          options: [{ id: "shot", name: "샷 추가", price: 0 }],
        },
      ],
    },
    {
      sku: "burger",
      name: "Burger",
      price: 8000,
      option_groups: [
        {
          id: "add",
          name: "Add",
          min: 0,
          max: 3,
          options: [
            { id: "add-onion", name: "Onion", price: 0 },
            { id: "add-cheese", name: "Cheese", price: 0 },
          ],
        },
        {
          id: "omit",
          name: "Leave out",
          min: 0,
          max: 1,
          options: [{ id: "omit-onion", name: "Onion", price: 0 }],
        },
      ],
    },
  ],
};

function getBinaryPath() {
  const binaryPath = process.env.CONSOLE_TEST_BINARY;
  assert.ok(binaryPath, "CONSOLE_TEST_BINARY must be the path of the docket binary");
  return binaryPath;
}

/**
 * Polls `isDone` until it returns a truthy value. `description` is for the timeout message.
 * @param {string} description
 * @param {() => unknown} isDone
 */
export async function waitUntil(description, isDone) {
  const deadline = Date.now() + TEST_TIMEOUT_MS;
  while (!(await isDone())) {
    assert.ok(
      Date.now() < deadline,
      `timed out after ${TEST_TIMEOUT_MS} ms waiting until ${description}`,
    );
    await sleep(10);
  }
}

export class TestServer {
  directory = mkdtempSync(join(tmpdir(), "docket-console-"));
  address = "127.0.0.1:0";
  token = "";
  /** @type {import("node:child_process").ChildProcess | undefined} */
  process;

  get origin() {
    return `http://${this.address}`;
  }

  /**
   * Writes `config`, starts the server and creates the menu.
   * @param {string} config
   */
  async initialize(config) {
    writeFileSync(join(this.directory, "docket.toml"), config);
    await this.start();
    await this.call("PUT", "menus/cafe", MENU);
  }

  /** Starts the server. A restart reuses the previous HTTP address. */
  async start() {
    const flags = [
      "--config=docket.toml",
      "--log-segment-size=256KiB",
      "--tcp=127.0.0.1:0",
      `--http=${this.address}`,
    ];
    const child = spawn(getBinaryPath(), ["serve", ...flags], { cwd: this.directory });
    this.process = child;
    this.address = await new Promise((resolve, reject) => {
      let log = "";
      createInterface(child.stderr).on("line", (line) => {
        log += `${line}\n`;
        const address = / serving .*http=(\S+)/.exec(line)?.[1];
        if (address) resolve(address);
      });
      child.on("error", reject).on("close", () => reject(new Error(`the server exited:\n${log}`)));
    });
    this.token = readFileSync(join(this.directory, "data/admin.token"), "utf8").trim();
  }

  /**
   * Runs the binary with `args` in the server's directory.
   * @param {string[]} args
   */
  runCommand(...args) {
    execFileSync(getBinaryPath(), args, { cwd: this.directory, stdio: "pipe" });
  }

  /**
   * Replaces the server's data by `docket restore` with `flags`, and restarts it.
   * @param {string[]} flags
   */
  async restoreBackup(...flags) {
    await this.kill();
    rmSync(join(this.directory, "data"), { recursive: true });
    this.runCommand("restore", "--data-dir=data", ...flags);
    await this.start();
  }

  async kill() {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
  }

  async close() {
    await this.kill();
    rmSync(this.directory, { recursive: true });
  }

  /**
   * Sends a request, and returns its parsed response. Asserts `options.status`, or 2xx by default.
   * @param {string} method
   * @param {string} route
   * @param {object} [body]
   * @param {{status?: number, token?: string}} [options]
   * @returns {Promise<any>}
   */
  async call(method, route, body, { status, token = this.token } = {}) {
    const headers = new Headers({ Authorization: `Bearer ${token}` });
    if (method !== "GET") headers.set("Idempotency-Key", randomUUID());
    const response = await fetch(`${this.origin}/v1/${route}`, {
      method,
      headers,
      body: JSON.stringify(body),
    });
    const text = await response.text();
    assert.ok(
      status ? response.status === status : response.ok,
      `${method} ${route}: expected status ${status ?? "2xx"}, got ${response.status}: ${text}`,
    );
    return JSON.parse(text);
  }

  /**
   * Creates a store with `settings` overriding the defaults, and returns its id.
   * @param {object} [settings]
   */
  async createStore(settings) {
    const id = randomUUID();
    await this.call("PUT", `stores/${id}`, { ...STORE_SETTINGS, ...settings });
    return id;
  }

  /**
   * Places and pays an order with `orderFields` overriding the defaults, and returns its id.
   * @param {string} store_id
   * @param {object} [orderFields]
   */
  async createPaidOrder(store_id, orderFields, payment_id = "pay") {
    const { order_id, total } = await this.call("POST", "orders", {
      store_id,
      lines: [{ sku: "latte", quantity: 1 }],
      ...orderFields,
    });
    await this.call("POST", `orders/${order_id}/payments`, { payment_id, amount: total });
    return /** @type {string} */ (order_id);
  }

  /**
   * @param {string} id
   * @returns {Promise<Order>}
   */
  getOrder(id) {
    return this.call("GET", `orders/${id}`);
  }

  /**
   * @param {string} role
   * @param {string} [store_id]
   * @returns {Promise<{token: string, token_id: string}>}
   */
  issueToken(role, store_id) {
    return this.call("POST", "tokens", { name: `${role}-1`, role, store_id });
  }
}
