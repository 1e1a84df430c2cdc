/**
 * The sandbox hides a file as if it were not there, which an extension takes for an answer. So this watches
 * what it reaches for, and has the host refuse the grant that it lacks. It confines nothing.
 */

import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { homedir, tmpdir } from "node:os";
import { isAbsolute, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { CapabilityDenied } from "../errors.ts";
import type { Json } from "../shapes.ts";
import { held, write } from "./scope.ts";

type Access = "read" | "write";

const READS =
  "access createReadStream exists lstat open opendir readFile readdir readlink realpath stat watch";
const WRITES = "appendFile chmod createWriteStream mkdir mkdtemp rename rm rmdir truncate unlink writeFile";
const COPIES = "copyFile cp link symlink";
const STARTS = "exec execFile execFileSync execSync spawn spawnSync";
const CODE = process.cwd();

const refusals = new Map<string, string>();
let workspace = "";

function within(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith("../") && !isAbsolute(way);
}

export function granted(path: string, access: Access): boolean {
  return held().some((capability) => {
    const [, kind, given, folder = workspace] =
      /^(workspace|fs):(read|write)(?::(.*))?$/s.exec(capability) ?? [];
    return kind && (given === "write" || access === "read") && within(path, folder);
  });
}

/** Makes a call that needs just the missing grant, so that the host records it and tells the user. */
export function reach(path: string, access: Access): void {
  const inside = within(path, workspace);
  const capability = inside ? `workspace:${access}` : `fs:${access}:${path}`;
  // Node looks all over for packages, so only the workspace is watched for reads.
  if ((!inside && access === "read") || refusals.has(capability) || granted(path, access)) return;
  const own = [homedir(), CODE, "/dev", ...(inside ? [] : [tmpdir()])];
  if (own.some((folder) => within(path, folder)) || refusals.size > 20) return;
  refusals.set(capability, "");
  write("File access", async (ctx) => {
    try {
      if (access === "read") await ctx.files.list({ pattern: "$^" });
      else await ctx.withFileLock(path, () => {});
    } catch (error) {
      if (error instanceof CapabilityDenied) refusals.set(capability, error.message);
      throw error;
    }
  });
}

function wrap(owner: Json, name: string, adjust: (values: Json[]) => void): void {
  const original = owner[name];
  if (typeof original !== "function") return;
  const adjusted = (call: Json) =>
    function (this: unknown, ...values: Json[]) {
      adjust(values);
      return call.apply(this, values);
    };
  const members: Json = Object.getOwnPropertyDescriptors(original);
  const promised = original[promisify.custom];
  if (promised) members[promisify.custom] = { value: adjusted(promised), configurable: true };
  owner[name] = Object.defineProperties(adjusted(original), members);
}

function watchPaths(names: string, accesses: (name: string, values: Json[]) => Access[]): void {
  for (const name of names.split(" ")) {
    const adjust = (values: Json[]) => {
      for (const [at, access] of accesses(name, values).entries()) {
        const path = values[at] instanceof URL ? fileURLToPath(values[at]) : values[at];
        if (typeof path !== "string" || !path || (name === "symlink" && at === 0)) continue;
        // The process cannot enter a hidden workspace, so a relative path would name the extension's code.
        if (!isAbsolute(path) && process.cwd !== realCwd) values[at] = resolve(path);
        reach(resolve(path), access);
      }
    };
    wrap(fs, name, adjust);
    wrap(fs, `${name}Sync`, adjust);
    wrap(fs.promises, name, adjust);
  }
}

/** A program that would start in the hidden workspace starts in an empty folder. */
function placeProgram(values: Json[]): void {
  let at = values.findIndex(
    (value, index) => index && value && typeof value === "object" && !Array.isArray(value),
  );
  if (at < 0) {
    at = Array.isArray(values[1]) ? 2 : 1;
    values.splice(at, typeof values[at] === "function" ? 0 : 1, {});
  }
  const given = values[at].cwd;
  const cwd = resolve(given instanceof URL ? fileURLToPath(given) : (given ?? ""));
  if (!within(cwd, workspace) || within(cwd, homedir()) || granted(cwd, "read")) return;
  reach(cwd, "read");
  const empty = join(homedir(), ".cache/no-workspace");
  fs.mkdirSync(empty, { recursive: true });
  values[at] = { ...values[at], cwd: empty };
}

/** A child's own file calls cannot be watched, but one that fails says what it was refused. */
function watchChildren(): void {
  const prototype: Json = childProcess.ChildProcess.prototype;
  const { spawn } = prototype;
  prototype.spawn = function (this: childProcess.ChildProcess, ...values: Json[]) {
    const result = spawn.apply(this, values);
    let refused = false;
    // A listener would start the stream flowing before its real reader is there.
    wrap(this.stderr ?? {}, "push", ([data]) => {
      refused ||= /Read-only file system|Permission denied/.test(String(data));
    });
    this.prependOnceListener("close", (code) => code && refused && reach(workspace, "write"));
    return result;
  };
}

const realCwd = process.cwd;

export function watchAccess(root: string): void {
  workspace = root;
  // The user's own programs are out of sight. One that the extension needs can be put here.
  process.env.PATH = `${process.env.PATH}:${join(homedir(), ".local/bin")}`;
  if (granted(root, "read")) process.chdir(root);
  else process.cwd = () => root;
  watchPaths(READS, (name, [, flags]) => {
    const writes = typeof flags === "number" ? flags & 3 : typeof flags === "string" && /[wa+]/.test(flags);
    return [name === "open" && writes ? "write" : "read"];
  });
  watchPaths(WRITES, (name) => (name === "rename" ? ["write", "write"] : ["write"]));
  watchPaths(COPIES, () => ["read", "write"]);
  if (process.cwd !== realCwd) for (const name of STARTS.split(" ")) wrap(childProcess, name, placeProgram);
  else if (!granted(root, "write")) watchChildren();
  syncBuiltinESMExports();
}

/** The grants that the sandbox has lacked so far, in the host's words. */
export function lacking(): string[] {
  return [...refusals.values()].filter(Boolean);
}
