// Bundles an extension's libraries as FOLDER/libraries.js: node bundle.cjs FOLDER PACKAGES {KEY: NAME}.
// The bundle goes to that extension's frames, so it must hold nothing from outside PACKAGES.
const { realpathSync } = require("node:fs");
const { join, sep } = require("node:path");
const esbuild = require("esbuild");

const [folder, given, names] = process.argv.slice(2);
const packages = realpathSync(given);
const inside = (path) => path.startsWith(join(packages, "node_modules") + sep);
const SHARED = /^(react|react\/jsx-(dev-)?runtime|react-dom|react-dom\/client)$/;

const confined = {
  name: "confined",
  setup(build) {
    build.onResolve({ filter: /./ }, async ({ path, kind, resolveDir, importer, pluginData }) => {
      if (pluginData) return undefined;
      if (SHARED.test(path)) return { path, external: true };
      const found = await build.resolve(path, { kind, resolveDir, importer, pluginData: true });
      // What lies outside is treated as what does not exist: it fails in the frame, if it is ever needed.
      if (found.errors.length || !inside(found.path)) return { path, external: true };
      return { path: found.path, sideEffects: found.sideEffects };
    });
    // An import with a pattern for its path is never resolved.
    build.onLoad({ filter: /./ }, ({ path }) =>
      inside(realpathSync(path)) ? undefined : { errors: [{ text: "A library imports files outside it." }] },
    );
  },
};

const entries = Object.entries(JSON.parse(names)).map(([key, name], index) => [
  `import * as library${index} from ${JSON.stringify(name)};`,
  `export { library${index} as ${JSON.stringify(key)} };`,
]);

esbuild
  .build({
    stdin: { contents: entries.flat().join("\n"), resolveDir: packages },
    outfile: join(folder, "libraries.js"),
    bundle: true,
    minify: true,
    format: "cjs",
    platform: "browser",
    tsconfigRaw: {},
    loader: { ".css": "empty" },
    define: { "process.env.NODE_ENV": '"production"', global: "globalThis" },
    plugins: [confined],
    logLevel: "silent",
  })
  .catch(({ errors = [] }) => {
    const own = errors.find(({ location }) => location && inside(join(process.cwd(), location.file)));
    console.error(own ? own.text : "A library cannot be read.");
    process.exitCode = 1;
  });
