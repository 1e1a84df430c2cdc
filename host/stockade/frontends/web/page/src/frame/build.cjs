// Builds the frame's folder: its script, with the style sheets as text, and a script for each icon set.
const { copyFile, mkdir, readFile, writeFile } = require("node:fs/promises");
const { join } = require("node:path");
const esbuild = require("esbuild");
const sets = require("./icon-sets.json");

async function wrapIcons(folder, set) {
  const code = await readFile(require.resolve(`react-icons/${set.toLowerCase()}`), "utf8");
  await writeFile(join(folder, `${set}.js`), `defineIcons("${set}", (module, require) => {\n${code}\n});`);
}

module.exports = async (folder, options) => {
  const outdir = join(folder, "frame");
  await mkdir(join(outdir, "icons"), { recursive: true });
  const entryPoints = [join(__dirname, "main.tsx")];
  await esbuild.build({ ...options, entryPoints, outdir, loader: { ".css": "text" } });
  await copyFile(join(__dirname, "index.html"), join(outdir, "index.html"));
  for (const set of sets) await wrapIcons(join(outdir, "icons"), set);
};
