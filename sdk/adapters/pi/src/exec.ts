/** `pi.exec`, and Pi's queue of changes to a file. */

import childProcess from "node:child_process";
import { join, resolve } from "node:path";
import type { Json } from "stockade-sdk";
import { granted } from "stockade-sdk/access";
import { host } from "stockade-sdk/scope";
import { AGENT, patch } from "./modules.ts";

/** A file that the built-in tools can change too takes its turn in the host's queue. */
export function shareMutationQueue(): void {
  const queue = join(AGENT, "core/tools/file-mutation-queue.js");
  patch(queue, "withFileMutationQueue = $(withFileMutationQueue)", (local) => (path: string, work: Json) => {
    const shared = granted(resolve(path), "write");
    return shared ? host().withFileLock(resolve(path), work) : local(path, work);
  });
}

interface ExecOptions {
  cwd?: string;
  timeout?: number;
  signal?: AbortSignal;
}

/** `pi.exec`, which never rejects. */
export function exec(command: string, words: string[] = [], { cwd, timeout, signal }: ExecOptions = {}) {
  const { workspace } = host();
  return new Promise<{ stdout: string; stderr: string; code: number; killed: boolean }>((done) => {
    const child = childProcess.spawn(command, words, {
      cwd: cwd ?? workspace,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const result = { stdout: "", stderr: "", code: 1, killed: false };
    const timers: NodeJS.Timeout[] = [];
    const stop = () => {
      result.killed = true;
      child.kill();
      timers.push(setTimeout(() => child.kill("SIGKILL"), 5000));
    };
    const finish = () => {
      timers.forEach(clearTimeout);
      signal?.removeEventListener("abort", stop);
      done(result);
    };
    for (const name of ["stdout", "stderr"] as const) {
      child[name]?.setEncoding("utf8").on("data", (text) => {
        result[name] += text;
      });
    }
    if (timeout && timeout > 0) timers.push(setTimeout(stop, timeout));
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
    child.on("error", (error) => {
      result.stderr += error.message;
      finish();
    });
    child.on("exit", (code) => {
      result.code = code ?? 0;
      // A background child may keep the pipes open for good.
      timers.push(setTimeout(() => setImmediate(finish), 200));
    });
    child.on("close", finish);
  });
}
