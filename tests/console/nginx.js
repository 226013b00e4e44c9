// An nginx on loopback, with its own prefix directory, as a reverse proxy for one server.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { waitUntil } from "./test_server.js";

const NGINX_PATH = join(import.meta.dirname, "../../target/tools/bin/nginx");

/** Returns an unused loopback port, because nginx cannot listen on port 0. */
async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

export class Nginx {
  prefix = mkdtempSync(join(tmpdir(), "docket-nginx-"));
  origin = "";
  /** @type {import("node:child_process").ChildProcess | undefined} */
  process;

  /**
   * Serves `html` at `/`, and proxies `/v1/` to `upstreamOrigin` with nginx's defaults.
   * @param {string} html
   * @param {string} upstreamOrigin
   */
  async configure(html, upstreamOrigin) {
    const address = `127.0.0.1:${await findFreePort()}`;
    this.origin = `http://${address}`;
    const modules = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    const config = `
      daemon off;
      master_process off;
      pid nginx.pid;
      events {}
      http {
        access_log off;
        ${modules.map((name) => `${name}_temp_path ${name};`).join("\n")}
        server {
          listen ${address};
          root .;
          location /v1/ { proxy_pass ${upstreamOrigin}; }
        }
      }`;
    writeFileSync(join(this.prefix, "nginx.conf"), config);
    writeFileSync(join(this.prefix, "index.html"), html);
  }

  async start() {
    assert.ok(existsSync(NGINX_PATH), `${NGINX_PATH} is missing; tests/run installs it`);
    const child = spawn(NGINX_PATH, ["-p", this.prefix, "-c", "nginx.conf", "-e", "stderr"]);
    this.process = child;
    let log = "";
    child.stderr.on("data", (chunk) => (log += chunk));
    await waitUntil("nginx is serving", async () => {
      assert.equal(child.exitCode, null, `nginx exited: ${log}`);
      const response = await fetch(this.origin).catch(() => undefined);
      return response?.ok;
    });
  }

  async kill() {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
  }

  async close() {
    await this.kill();
    rmSync(this.prefix, { recursive: true });
  }
}
