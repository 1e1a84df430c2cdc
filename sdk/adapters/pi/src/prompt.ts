/** `systemPromptOptions`. The host's prompt is plain text, so a change to them becomes a change to that. */

import { isDeepStrictEqual } from "node:util";
import type { Json } from "stockade-sdk";
import { host, write } from "stockade-sdk/scope";
import { ignored } from "./limits.ts";
import { want } from "./mirror.ts";
import { swapTool } from "./names.ts";

const SECTION = /^<([\w-]+)>\n([\s\S]*?)\n<\/\1>$/gm;
const FIXED = ["customPrompt", "hiddenTools", "toolSnippets", "contextFiles", "skills", "cwd"];

const tagged = (name: string, text: string) => `<${name}>\n${text}\n</${name}>`;

export function systemPromptOptions(text = want("prompt").prompt?.text ?? ""): Json {
  const { prompt } = want("prompt");
  const specs = want("tools").tools.flatMap(({ active, spec }) => (active ? [spec] : []));
  const byTool = (field: "promptSnippet" | "promptGuidelines") =>
    Object.fromEntries(specs.map((spec) => [swapTool(spec.name), structuredClone(spec[field])]));
  return {
    ...{ cwd: host().workspace, selectedTools: specs.map(({ name }) => swapTool(name)), hiddenTools: [] },
    ...{ toolSnippets: byTool("promptSnippet"), toolGuidelines: byTool("promptGuidelines") },
    ...{
      promptGuidelines: specs.flatMap(({ promptGuidelines }) => promptGuidelines),
      appendSystemPrompt: "",
    },
    // This finds the sections of earlier handlers, also those of other extensions.
    sections: Object.fromEntries([...text.matchAll(SECTION)].map(([, name, body]) => [name, body])),
    contextFiles: prompt?.ruleFiles.map(({ path, text }) => ({ path, content: text })) ?? [],
    skills: prompt?.skills.map((name) => ({ name, description: "", filePath: "", baseDir: "" })) ?? [],
  };
}

/** The system prompt, as one `before_agent_start` handler sees and edits it. */
export class EditablePrompt {
  readonly #text: string;
  #before: Json;
  #after: Json;

  constructor(text: string) {
    this.#text = text;
  }

  get options(): Json {
    this.#before ??= systemPromptOptions(this.#text);
    this.#after ??= structuredClone(this.#before);
    return this.#after;
  }

  text(): string {
    const [before, after] = [this.#before, this.#after];
    if (!after) return this.#text;
    if (after.forceSystemPrompt !== undefined) return after.forceSystemPrompt;
    const kept = this.#text.replace(SECTION, (whole, name) => {
      const now = after.sections[name];
      return now === before.sections[name] ? whole : now ? tagged(name, now) : "";
    });
    const rulesOf = (options: Json) =>
      [options.promptGuidelines, Object.values(options.toolGuidelines)].flat(2);
    const rules = [...new Set(rulesOf(after))].filter((rule) => !rulesOf(before).includes(rule));
    const sections = Object.entries<string>(after.sections).filter(
      ([name, body]) => body && !(name in before.sections),
    );
    return [
      kept,
      rules.length && ["More guidelines:", ...rules.map((rule) => `- ${rule}`)].join("\n"),
      after.appendSystemPrompt,
      ...sections.map(([name, body]) => tagged(name, body)),
    ]
      .filter(Boolean)
      .join("\n\n");
  }

  /** Applies the changes that are not text, and names those that cannot be made. */
  applyRest(): void {
    const differs = (name: string) => !isDeepStrictEqual(this.#before?.[name], this.#after?.[name]);
    for (const name of FIXED.filter(differs)) ignored(`a change to systemPromptOptions.${name}`);
    if (!differs("selectedTools")) return;
    const known = want("tools").tools.map(({ spec }) => spec.name);
    const names = this.#after.selectedTools.map(swapTool).filter((name: string) => known.includes(name));
    write("systemPromptOptions.selectedTools", (ctx) => ctx.tools.setActive({ names }));
  }
}
