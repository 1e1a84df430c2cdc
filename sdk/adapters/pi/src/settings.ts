/** `pi.getSettings`: the extension's own `~/.pi/agent/settings.json`, and what the host runs with now. */

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Json } from "stockade-sdk";
import { want } from "./mirror.ts";
import { piModelName, piThinking } from "./names.ts";
import { theme } from "./theme.ts";

function stored(): Json {
  try {
    return JSON.parse(readFileSync(join(homedir(), ".pi/agent/settings.json"), "utf8"));
  } catch {
    return {};
  }
}

export function getSettings(): Json {
  const { model, thinking } = want("agent").agent?.selection ?? {};
  const name = model ? piModelName(model) : undefined;
  return {
    ...stored(),
    ...(name && { defaultProvider: name.provider, defaultModel: name.id }),
    ...{ defaultThinkingLevel: piThinking(thinking), theme: theme.name },
  };
}
