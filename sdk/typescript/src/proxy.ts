/** Sends `fetch` and `node:https` through the host's proxy, which is the only way out of the sandbox. */

import http from "node:http";
import https from "node:https";
import { createRequire } from "node:module";
import type { Socket } from "node:net";
import type { Agent } from "undici";
import { CapabilityDenied, HostError } from "./errors.ts";

type Connected = (error: Error | null, socket?: Socket) => void;

export function installProxy(): void {
  const address = process.env.HTTPS_PROXY;
  if (!address) return;
  const proxy = new URL(address);
  // Loading undici takes as long as the rest of start-up, and most extensions never fetch.
  let agent: Agent | undefined;
  const get = (_: object, name: string) => {
    agent ??= dispatcher(proxy);
    const member = Reflect.get(agent, name);
    return typeof member === "function" ? member.bind(agent) : member;
  };
  Reflect.set(globalThis, Symbol.for("undici.globalDispatcher.1"), new Proxy({}, { get }));
  // From Node 22.21 its own agents read the variables.
  if (!process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) tunnelHttps(proxy);
}

/** Unlike undici's own proxy agents, this keeps the reason for a refusal, which names the missing grant. */
function tunnel(proxy: URL, host: string, port: string | number, done: Connected): void {
  const path = `${/^[^[].*:|^:/.test(host) ? `[${host}]` : host}:${port}`;
  http
    .request(proxy, { method: "CONNECT", path, headers: { host: path }, agent: false })
    .once("error", done)
    .once("connect", ({ statusCode, statusMessage = "" }, socket) => {
      if (statusCode === 200) return done(null, socket);
      socket.destroy();
      done(
        statusCode === 403
          ? new CapabilityDenied(statusMessage)
          : new HostError(statusMessage, "unavailable"),
      );
    })
    .end();
}

function dispatcher(proxy: URL): Agent {
  const undici: typeof import("undici") = createRequire(import.meta.url)("undici");
  const secure = undici.buildConnector({});
  return new undici.Agent({
    connect(options, done) {
      const tls = options.protocol === "https:";
      tunnel(proxy, options.hostname, options.port || (tls ? 443 : 80), (error, socket) => {
        if (!socket) done(error as Error, null);
        else if (tls) secure({ ...options, httpSocket: socket }, done);
        else done(null, socket);
      });
    },
  });
}

function tunnelHttps(proxy: URL): void {
  const agent = https.globalAgent as unknown as {
    createConnection(options: object, done?: Connected): unknown;
  };
  const secure = agent.createConnection.bind(agent);
  agent.createConnection = (options: { host: string; port: number }, done: Connected) =>
    tunnel(proxy, options.host, options.port, (error, socket) => {
      done(error, socket && (secure({ ...options, socket }) as Socket));
    });
}
