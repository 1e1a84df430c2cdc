// Builds the folder that is served: node build.cjs FOLDER. NODE_PATH names the node_modules to use.
const { copyFileSync } = require("node:fs");
const { join } = require("node:path");
const esbuild = require("esbuild");

const [folder] = process.argv.slice(2);
const source = join(__dirname, "src");
const options = {
  bundle: true,
  minify: true,
  // A frame's origin is opaque, so it can load only classic scripts.
  format: "iife",
  target: "es2022",
  jsx: "automatic",
  define: { "process.env.NODE_ENV": '"production"' },
  nodePaths: [process.env.NODE_PATH],
  logLevel: "error",
};

async function build(part) {
  const outdir = join(folder, part);
  await esbuild.build({ ...options, entryPoints: [join(source, part, "main.tsx")], outdir });
  copyFileSync(join(source, part, "index.html"), join(outdir, "index.html"));
}

Promise.all([build("."), build("frame")]).catch((error) => {
  if (!error.errors) console.error(error.message); // esbuild has printed its own
  process.exitCode = 1;
});
