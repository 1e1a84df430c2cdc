import { Extension, type Json } from "stockade-sdk";
import { repository, request } from "./api.ts";

const ext = new Extension();
const PAGE = 30;
const REPOSITORY = { type: "string", description: "OWNER/NAME. By default, the configured one." } as const;
const ITEM = {
  repository: REPOSITORY,
  number: { type: "integer", minimum: 1, description: "Of the issue or pull request." },
} as const;

function heading(item: Json): string {
  const labels = item.labels.map((label: Json) => ` [${label.name}]`).join("");
  return `#${item.number} ${item.pull_request ? "pull request" : "issue"}, ${item.state}: ${item.title}${labels}`;
}

function post(item: Json): string {
  return `${item.user?.login ?? "A deleted user"} on ${item.created_at.slice(0, 10)}:\n${item.body || "(no text)"}`;
}

ext.tool({
  name: "github_search",
  description: "Search a repository's issues or pull requests. The most recently updated come first.",
  inputSchema: {
    type: "object",
    properties: {
      repository: REPOSITORY,
      query: { type: "string", description: "Words and qualifiers, such as: is:open label:bug crash" },
      kind: { enum: ["issue", "pr"], default: "issue" },
    },
  },
  async execute({ query = "is:open", kind = "issue", ...input }, ctx) {
    const q = `repo:${await repository(ctx, input.repository)} is:${kind} ${query}`;
    const found = await request(ctx, "/search/issues", { query: { q, sort: "updated", per_page: PAGE } });
    const more = found.total_count - found.items.length;
    const lines = [...found.items.map(heading), ...(more > 0 ? [`${more} more; narrow the query.`] : [])];
    return lines.join("\n") || "Nothing matches.";
  },
});

ext.tool({
  name: "github_read",
  description: `Read an issue or a pull request, with its comments, ${PAGE} to a page.`,
  inputSchema: {
    type: "object",
    properties: { ...ITEM, page: { type: "integer", minimum: 1, default: 1 } },
    required: ["number"],
  },
  async execute({ number, page = 1, ...input }, ctx) {
    const path = `/repos/${await repository(ctx, input.repository)}/issues/${number}`;
    const [item, comments] = await Promise.all([
      request(ctx, path),
      request(ctx, `${path}/comments`, { query: { per_page: PAGE, page } }),
    ]);
    const more = item.comments > page * PAGE ? [`More comments are on page ${page + 1}.`] : [];
    return [heading(item), ...[...(page === 1 ? [item] : []), ...comments].map(post), ...more].join("\n\n");
  },
});

ext.tool({
  name: "github_diff",
  description: "Show the changes of a pull request.",
  inputSchema: { type: "object", properties: ITEM, required: ["number"] },
  async execute({ number, ...input }, ctx) {
    const path = `/repos/${await repository(ctx, input.repository)}/pulls/${number}`;
    return request(ctx, path, { accept: "application/vnd.github.diff" });
  },
});

ext.tool({
  name: "github_comment",
  description: "Post a comment, in the user's name, on an issue or a pull request.",
  inputSchema: {
    type: "object",
    properties: { ...ITEM, body: { type: "string", minLength: 1, description: "Markdown." } },
    required: ["number", "body"],
  },
  async execute({ number, body, ...input }, ctx) {
    const path = `/repos/${await repository(ctx, input.repository)}/issues/${number}/comments`;
    return `Posted ${(await request(ctx, path, { body: { body } })).html_url}`;
  },
});

export default ext;
