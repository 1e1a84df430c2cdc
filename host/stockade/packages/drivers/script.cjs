// Runs in a sandbox: runs a package's build script on a copy of the current folder, and prints its files.
const { execSync } = require("node:child_process");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const path = require("node:path");

const [script, packages] = process.argv.slice(1);
const home = fs.mkdtempSync(path.join(tmpdir(), "build-"));
const [source, bin] = ["source", "bin"].map((name) => path.join(home, name));

function* files(root, folder = "") {
  for (const entry of fs.readdirSync(path.join(root, folder), { withFileTypes: true })) {
    const name = path.join(folder, entry.name);
    if (entry.name === "node_modules") continue;
    if (entry.isDirectory()) yield* files(root, name);
    else if (fs.statSync(path.join(root, name), { throwIfNoEntry: false })?.isFile()) yield name;
  }
}

function put(file, content, mode) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, content, { mode });
}

// Packages are installed without their commands, so each gets a stand-in.
function addCommands(modules) {
  for (const name of fs.readdirSync(modules)) {
    const folder = path.join(modules, name);
    if (name.startsWith("@")) addCommands(folder);
    if (!fs.existsSync(path.join(folder, "package.json"))) continue;
    const commands = require(path.join(folder, "package.json")).bin ?? {};
    for (const [command, file] of Object.entries(typeof commands === "string" ? { [name]: commands } : commands)) {
      put(path.join(bin, command), `#!/bin/sh\nexec node '${path.join(folder, file)}' "$@"\n`, 0o755);
    }
  }
}

for (const name of files(".")) put(path.join(source, name), fs.readFileSync(name), 0o755);
if (packages) {
  fs.symlinkSync(path.join(packages, "node_modules"), path.join(source, "node_modules"));
  addCommands(path.join(packages, "node_modules"));
}
const env = { ...process.env, HOME: home, PATH: `${bin}:${process.env.PATH}` };
execSync(script, { cwd: source, env, stdio: "inherit" });
const made = [...files(source)].map((name) => [name, fs.readFileSync(path.join(source, name), "base64")]);
console.log(`\nstockade-built:${JSON.stringify(Object.fromEntries(made))}`);
