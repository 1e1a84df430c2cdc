/** The names of tools, models and thinking levels, as Pi has them and as the host does. */

const PROVIDERS = new Map([
  ["google", "gemini"],
  ["google-vertex", "vertex_ai"],
  ["amazon-bedrock", "bedrock"],
  ["azure-openai-responses", "azure"],
  ["fireworks", "fireworks_ai"],
  ["together", "together_ai"],
]);

// A tool of the extension's whose name was taken has a prefix in the host.
const prefixed = new Map<string, string>();

export function setPrefixed(pairs: Iterable<[own: string, given: string]>): void {
  prefixed.clear();
  for (const [own, given] of pairs) prefixed.set(own, given);
}

/** The two swap names, so that the extension never takes the other tool's results for its own. */
export function swapTool(name: string): string {
  return prefixed.get(name) ?? [...prefixed].find(([, given]) => given === name)?.[0] ?? name;
}

export function hostModel({ provider, id }: { provider: string; id: string }): string {
  return `${PROVIDERS.get(provider) ?? provider}/${id}`;
}

export function piModelName(model: string): { provider: string; id: string } {
  const [first = "", ...rest] = model.split("/");
  return { provider: [...PROVIDERS].find(([, ours]) => ours === first)?.[0] ?? first, id: rest.join("/") };
}

export function hostThinking(level: string): string {
  return level === "off" ? "none" : level === "max" ? "xhigh" : level;
}

export function piThinking(level: string | undefined): string {
  return !level || level === "none" || level === "default" ? "off" : level;
}
