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

async function buildPage() {
  await esbuild.build({ ...options, entryPoints: [join(source, "main.tsx")], outdir: folder });
  copyFileSync(join(source, "index.html"), join(folder, "index.html"));
}

Promise.all([buildPage(), require("./src/frame/build.cjs")(folder, options)]).catch((error) => {
  if (!error.errors) console.error(error.message); // esbuild has printed its own
  process.exitCode = 1;
});
