/**
 * The extension's folder as it sees it through `__dirname`: a place in its home where data can be written.
 * Modules are never loaded from here, and whatever looks like code is a link to the read-only snapshot.
 */

import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { homedir } from "node:os";
import { join, relative } from "node:path";

export const CODE = process.cwd();
const VIEW = join(homedir(), "extension");
const PROGRAM = /\.([cm]?[jt]sx?|node|wasm|sh|bash|py|ps1)$|^package(-lock)?\.json$/;
// A copy keeps this time until the extension writes to it.
const UNTOUCHED = 0;

/** Where the extension takes one of its own files to be. Any other path stays as it is. */
export function inView(file: string): string {
  return file.startsWith(`${CODE}/`) ? join(VIEW, relative(CODE, file)) : file;
}

/** Keeps the data that the extension wrote, and puts all else back as it was shipped. */
export function prepareView(packages: string | undefined): void {
  mirror(CODE, VIEW);
  if (packages) link(packages, join(VIEW, "node_modules"));
}

function mirror(from: string, to: string): void {
  if (!found(to)?.isDirectory()) fs.rmSync(to, { force: true });
  fs.mkdirSync(to, { recursive: true });
  for (const name of fs.readdirSync(from)) {
    const [source, target] = [join(from, name), join(to, name)];
    const shipped = fs.lstatSync(source);
    if (shipped.isDirectory() && name !== "node_modules") mirror(source, target);
    else if (!shipped.isFile() || shipped.mode & 0o111 || PROGRAM.test(name)) link(source, target);
    else seed(source, target);
  }
}

function link(source: string, target: string): void {
  if (found(target)?.isSymbolicLink() && fs.readlinkSync(target) === source) return;
  replace(target, (draft) => fs.symlinkSync(source, draft));
}

function seed(source: string, target: string): void {
  const present = found(target);
  if (present?.isFile() && present.mtimeMs !== UNTOUCHED) return;
  const data = fs.readFileSync(source);
  if (present?.isFile() && data.equals(fs.readFileSync(target))) return;
  replace(target, (draft) => {
    fs.writeFileSync(draft, data);
    fs.utimesSync(draft, UNTOUCHED, UNTOUCHED);
  });
}

/** Another stockade may be running the same extension, so a file is never seen half made. */
function replace(target: string, make: (draft: string) => void): void {
  const draft = join(target, "..", `.${randomUUID()}`);
  make(draft);
  if (found(target)?.isDirectory()) fs.rmSync(target, { recursive: true });
  fs.renameSync(draft, target);
}

function found(path: string): fs.Stats | undefined {
  return fs.lstatSync(path, { throwIfNoEntry: false });
}
