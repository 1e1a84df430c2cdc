// Checked by tsc, and never run: each line with @ts-expect-error must fail, and every other must pass.
import { type Context, Extension } from "stockade-sdk";
import Type from "typebox";
import { z } from "zod";

type Same<A, B> = 0 extends 1 & A ? false : [A, B] extends [B, A] ? true : false;
declare function typeOf<A>(value: A): { is<B>(same: Same<A, B>): void };
declare const ctx: Context;
const ext = new Extension();
const named = { name: "tool", description: "" };

ext.tool({
  ...named,
  inputSchema: z.object({ a: z.string(), b: z.number().default(1) }),
  execute: (input) => typeOf(input).is<{ a: string; b: number }>(true),
});
ext.tool({
  ...named,
  inputSchema: Type.Object({
    a: Type.Array(Type.String()),
    b: Type.Optional(Type.Union([Type.Literal("x"), Type.Number()])),
  }),
  execute({ a, b }) {
    typeOf(a[0]).is<string | undefined>(true);
    typeOf(b).is<"x" | number | undefined>(true);
  },
});
ext.tool({
  ...named,
  inputSchema: {
    type: "object",
    properties: { a: { enum: ["x", "y"] }, b: { type: ["integer", "null"], format: "int64" } },
    required: ["a"],
  },
  execute({ a, b }) {
    typeOf(a).is<"x" | "y">(true);
    typeOf(b).is<number | bigint | null | undefined>(true);
  },
});

ext.on("context", ({ messages }) => ({ messages: [...messages, { role: "user", content: "hello" }] }));
ext.on("message_end", ({ message }) => {
  for (const block of message.content) if (block.kind === "text") typeOf(block.text).is<string>(true);
});
// @ts-expect-error: no such event
ext.on("toolcall", () => {});
// @ts-expect-error: a reason is text
ext.on("tool_call", () => ({ block: true }));

typeOf(await ctx.ui.confirm("Sure?", { message: "Really?" })).is<boolean>(true);
typeOf(await ctx.ui.input({ title: "Name" })).is<string | undefined>(true);
// @ts-expect-error: no such level
await ctx.ui.notify("Saved", { level: "warn" });
