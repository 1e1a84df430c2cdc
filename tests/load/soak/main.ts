// The soak's extension: see main.py.
import { appendFileSync } from "node:fs";
import type { SetUp } from "stockade-sdk";

const [name, ...guarded] = ["@words@"];
const witness = (file: string, number: unknown) => appendFileSync(`${process.env.HOME}/${file}`, `${number}\n`);

export default ((ext) => {
  const spec = { description: "Soak", inputSchema: { type: "object" } };
  let busy = 0;
  ext.tool({
    ...spec,
    name,
    async execute({ number, act }, ctx) {
      witness("ran", number);
      busy++;
      try {
        if (act === "crash") process.exit(9);
        if (act === "hold") {
          ctx.progress("holding\n");
          if (!ctx.signal.aborted) await new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
        }
        if (act === "store") await ctx.storage.set("last", number);
        return `${name} ${number}`;
      } finally {
        busy--;
      }
    },
  });
  ext.tool({ ...spec, name: `${name}_busy`, execute: () => `${busy}` });
  ext.on("tool_call", { tools: guarded }, ({ input }) => {
    if (input.act === `crash ${name}`) process.exit(9);
    if (input.act === `block ${name}`) return { block: "forbidden" };
    witness("passed", input.number);
  });
}) satisfies SetUp;
