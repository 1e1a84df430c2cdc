import { type Context, type SetUp, ToolError, textOf } from "stockade-sdk";
import { stringifyJson } from "stockade-sdk/adapter";

type Input = { value: unknown; message: string; size: number; key: string; name: string };

export default ((ext, host) => {
  const gates = new Map<string, () => void>();
  let collected = "";

  const tool = (name: string, execute: (input: Input, ctx: Context) => unknown) =>
    ext.tool({
      name,
      description: name,
      inputSchema: { type: "object" },
      execute: (input, ctx) => execute(input as Input, ctx),
    });
  const echo = ({ value }: Input) => stringifyJson(value);

  tool("echo", echo);
  tool("fail", ({ message }) => {
    throw new ToolError(message);
  });
  tool("big", ({ size }) => "x".repeat(size));
  tool("wait", async ({ key }, ctx) => {
    ctx.progress("waiting\n");
    await new Promise<void>((resolve) => {
      gates.set(key, resolve);
      ctx.signal.addEventListener("abort", () => resolve());
    });
    if (ctx.signal.aborted) await host.storage.set(key, true);
    return "released";
  });
  tool("release", ({ key }) => gates.get(key)?.() ?? "ok");
  tool("nest", async ({ value }, ctx) => textOf(await ctx.tools.call("echo", { value } as never)));
  tool("confirm", (_, ctx) => ctx.ui.confirm("Go on?"));
  tool("session", async (_, ctx) => (await ctx.session.info()).id);
  tool("refused", (_, ctx) => ctx.settings.get("model"));
  tool("grow", async ({ name }) => {
    tool(name, echo);
    await ext.registered();
    return "ok";
  });
  tool("streamed", () => collected);

  ext.on("tool_call", { tools: ["echo"] }, ({ input }) =>
    input.value === "blocked" ? { block: "vetoed" } : undefined,
  );
  ext.on("context", ({ messages }) => ({
    messages: [...messages, { role: "user", content: [{ text: messages.map(textOf).join(",") }] }],
  }));
  ext.on("turn_start", (event, ctx) => ctx.storage.set("turn", event.turnIndex));
  ext.on("message_update", ({ delta }) => {
    if (delta?.kind === "text") collected += delta.text;
  });
  for (const [mark, output, path] of [
    ["!", "first", "a"],
    ["?", "second", "b"],
  ] as const) {
    ext.on("input", ({ text }) => ({ text: text + mark }));
    ext.on("user_bash", () => ({ output }));
    ext.on("resources_discover", ({ reason }) =>
      reason === "conformance" ? { skillPaths: [path] } : undefined,
    );
  }
  ext.disposable(() => () => host.storage.set("goodbye", true));
}) satisfies SetUp;
