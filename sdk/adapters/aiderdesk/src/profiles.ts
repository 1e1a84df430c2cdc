/** Agent profiles, models and call settings, as AiderDesk has them and as the host does. */

import type { Init, Json, types } from "stockade-sdk";
import { report } from "stockade-sdk/scope";
import { defined, hostNames } from "./calls.ts";

const PROVIDERS = new Map([
  ["vertex-ai", "vertex_ai"],
  ["openai-compatible", "openai"],
  ["lmstudio", "lm_studio"],
]);
const GROUPS = {
  usePowerTools: ["read", "write", "edit", "bash", "grep", "find", "ls"],
  useTodoTools: ["todo"],
  useSubagents: ["subagent"],
  useMemoryTools: ["memory_search", "memory_store", "memory_forget"],
  useSkillsTools: ["skill"],
};
const UNSUPPORTED_FIELDS = [
  "minTimeBetweenToolCalls",
  "enabledServers",
  "disabledExtensionTools",
  "ruleFiles",
  "useAiderTools",
  "useTaskTools",
  "autoCompactThresholdPercentage",
  "autoCompactThresholdTokens",
  "autoCompactionType",
];
const SAME_SETTINGS =
  "maxOutputTokens temperature topP topK presencePenalty frequencyPenalty stopSequences seed maxRetries".split(
    " ",
  );

export function hostModel(provider: string, model: string): string {
  return `${PROVIDERS.get(provider) ?? provider}/${model}`;
}

export function splitModel(id = ""): { provider: string; model: string } {
  const [provider = "", ...rest] = id.split("/");
  return { provider, model: rest.join("/") };
}

export function providerProfile(id: string, baseUrl?: string): Json {
  return { id, name: id, provider: defined({ name: id, baseUrl: baseUrl || undefined }) };
}

export function showModel(info: types.ModelInfo): Json {
  const { provider, model } = splitModel(info.id);
  return defined({
    id: model,
    providerId: provider,
    maxInputTokens: info.contextTokens,
    maxOutputTokensLimit: info.maxOutputTokens,
    inputCostPerToken: info.inputCost,
    outputCostPerToken: info.outputCost,
  });
}

/** The host's tools to which the profile gives that approval. */
export function toolsWith(profile: Json, approval: "never" | "ask"): string[] {
  const listed = Object.entries(profile.toolApprovals ?? {}).filter(([, state]) => state === approval);
  const groups = Object.entries(GROUPS).filter(([key]) => approval === "never" && profile[key] === false);
  // An extension's tool is listed as EXTENSION---TOOL.
  const names = listed.flatMap(([name]) =>
    hostNames(name)[0] === name ? hostNames(ownPart(name)) : hostNames(name),
  );
  return [...new Set([...names, ...groups.flatMap(([, tools]) => tools)])];
}

function ownPart(name: string): string {
  return /^(aider|power|tasks|todo|memory|helpers)---/.test(name) ? name : name.replace(/^.*?---/, "");
}

/** Tells the user of the fields that are in use and have no counterpart here. */
export function nameWhatIsLeftOut(profile: Json): void {
  const used = UNSUPPORTED_FIELDS.filter((key) => (profile[key]?.length ?? profile[key]) > 0);
  if (profile.useExtensionTools === false) used.push("useExtensionTools");
  if (used.length)
    report(`The agent ${profile.id}`, new Error(`stockade does not support its ${used.join(", ")}.`));
}

/** `providers` are those that are set up here. A profile for any other runs on the session's model. */
export function hostProfile(
  profile: Json,
  providers: readonly string[],
): Init<types.Profile> & { name: string } {
  const model = hostModel(profile.provider, profile.model);
  const { subagent } = profile;
  return {
    name: String(profile.id)
      .replace(/[^\w-]/g, "-")
      .slice(0, 64),
    description: subagent?.description || profile.name,
    model: profile.model && providers.includes(splitModel(model).provider) ? model : undefined,
    systemPrompt: profile.systemPrompt || (subagent?.enabled ? subagent.systemPrompt : undefined),
    behaviour: {
      instructions: profile.customInstructions,
      never: toolsWith(profile, "never"),
      ask: toolsWith(profile, "ask"),
    },
    settings: { maxOutputTokens: profile.maxTokens, temperature: profile.temperature },
    maxTurns: profile.maxIterations,
    subagent: subagent?.enabled,
    includeRepoMap: profile.includeRepoMap,
  };
}

export function showProfile(profile: Partial<types.Profile>, model: string | undefined): Json {
  return {
    id: profile.name || "default",
    name: profile.name || "Default",
    ...splitModel(profile.model || model),
    maxIterations: profile.maxTurns ?? 0,
    minTimeBetweenToolCalls: 0,
    enabledServers: [],
    toolApprovals: {},
    toolSettings: {},
    includeContextFiles: true,
    includeRepoMap: profile.includeRepoMap ?? false,
    ...Object.fromEntries(Object.keys(GROUPS).map((key) => [key, true])),
    useAiderTools: false,
    useTaskTools: false,
    useExtensionTools: true,
    disabledExtensionTools: [],
    customInstructions: profile.behaviour?.instructions ?? "",
    subagent: {
      enabled: profile.subagent ?? false,
      contextMemory: "off",
      invocationMode: "on-demand",
      systemPrompt: profile.systemPrompt ?? "",
      description: profile.description ?? "",
      color: "",
    },
  };
}

export function showSettings(settings: Json = {}): Json {
  const reasoning = settings.thinking === "default" ? "provider-default" : settings.thinking || undefined;
  return defined({ ...Object.fromEntries(SAME_SETTINGS.map((key) => [key, settings[key]])), reasoning });
}

export function hostSettings(settings: Json): Init<types.ModelCallSettings> {
  const timeout =
    typeof settings.timeout === "number" ? { totalMs: settings.timeout } : (settings.timeout ?? {});
  const seconds = (milliseconds?: number) => (milliseconds === undefined ? undefined : milliseconds / 1000);
  const byTool = Object.entries<number>(timeout.tools ?? {}).flatMap(([name, milliseconds]) =>
    hostNames(name.replace(/Ms$/, "")).map((tool) => [tool, milliseconds / 1000]),
  );
  return defined({
    ...Object.fromEntries(SAME_SETTINGS.map((key) => [key, settings[key]])),
    thinking: settings.reasoning === "provider-default" ? "default" : settings.reasoning,
    totalSeconds: seconds(timeout.totalMs),
    stepSeconds: seconds(timeout.stepMs),
    chunkSeconds: seconds(timeout.chunkMs),
    toolSeconds: seconds(timeout.toolMs),
    secondsByTool: byTool.length ? Object.fromEntries(byTool) : undefined,
  });
}
