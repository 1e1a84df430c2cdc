/** Prepares a Node process in an extension's sandbox: its first one, or a child that makes context calls. */

import module from "node:module";
import { Call } from "./call.ts";
import { Channel } from "./channel.ts";
import { Context } from "./context.ts";
import * as hooks from "./loader.ts";
import { installProxy } from "./proxy.ts";

export function prepareProcess(): void {
  // From Node 22.15 they need no thread of their own.
  const { registerHooks } = module as { registerHooks?(hooks: object): void };
  if (registerHooks) registerHooks({ resolve: hooks.resolve, load: hooks.load });
  else module.register("./loader.ts", import.meta.url);
  installProxy();
}

/** A context for a child process. The socket is the extension's identity, so it has the same grants. */
export function childContext(socket: string): Context {
  return new Context(new Channel(socket), new Call(0), "");
}
