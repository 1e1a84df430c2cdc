import { type Context, type Json, ToolError } from "stockade-sdk";

interface Options {
  query?: Record<string, string | number>;
  body?: object;
  accept?: string;
}

/** One call of the REST API. The token here is a placeholder, which the host's proxy swaps for the real one. */
export async function request(
  ctx: Context,
  path: string,
  { query, body, accept }: Options = {},
): Promise<Json> {
  const base: string = (await ctx.config.get("api_url")) ?? "https://api.github.com";
  const url = new URL(base.replace(/\/+$/, "") + path);
  for (const [name, value] of Object.entries(query ?? {})) url.searchParams.set(name, String(value));
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: {
      accept: accept ?? "application/vnd.github+json",
      authorization: `Bearer ${process.env.GITHUB_TOKEN}`,
      "content-type": "application/json",
      "user-agent": "stockade-github",
      "x-github-api-version": "2022-11-28",
    },
    body: body && JSON.stringify(body),
    signal: ctx.signal,
  });
  if (response.ok) return accept ? response.text() : response.json();
  const text = await response.text();
  const isJson = response.headers.get("content-type")?.includes("json");
  const reason = (isJson && JSON.parse(text).message) || text.slice(0, 500);
  throw new ToolError(`GitHub answered ${response.status} for ${path}: ${reason}`);
}

/** The repository that the call names, or else the one in the config. */
export async function repository(ctx: Context, given: string | undefined): Promise<string> {
  const name: unknown = given ?? (await ctx.config.get("repository"));
  if (typeof name !== "string" || !/^[\w-]+\/(?!\.\.?$)[\w.-]+$/.test(name)) {
    throw new ToolError("Give repository as OWNER/NAME, or set it under [config.github] in the settings.");
  }
  return name;
}
