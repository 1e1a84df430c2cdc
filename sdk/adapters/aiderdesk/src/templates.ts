/** The host's prompts and rule files, as AiderDesk's templates. */

import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { Json } from "stockade-sdk";
import { host } from "stockade-sdk/scope";
import { fire, hook } from "./instance.ts";
import { project, refreshProject, type Task } from "./mirror.ts";

const NAMES = new Map([
  ["system", "system-prompt"],
  ["compaction", "compact-conversation"],
  ["commit", "commit-message"],
]);
// A template spells a tool as its group, the separator and its name. With no groups, that is the host's name.
const TOOL_CONSTANTS = {
  POWER_TOOL_FILE_READ: "read",
  POWER_TOOL_FILE_WRITE: "write",
  POWER_TOOL_FILE_EDIT: "edit",
  POWER_TOOL_GLOB: "find",
  POWER_TOOL_GREP: "grep",
  POWER_TOOL_BASH: "bash",
  SUBAGENTS_TOOL_RUN_TASK: "subagent",
  TODO_TOOL_GET_ITEMS: "todo",
  TODO_TOOL_SET_ITEMS: "todo",
  TODO_TOOL_CLEAR_ITEMS: "todo",
  TODO_TOOL_UPDATE_ITEM_COMPLETION: "todo",
  MEMORY_TOOL_RETRIEVE: "memory_search",
  MEMORY_TOOL_DELETE: "memory_forget",
};

// A template that replaces the system prompt would otherwise drop the project's instructions.
const rules = new WeakMap<Task, readonly { path: string; text: string }[]>();

async function systemData(task: Task): Promise<Json> {
  await refreshProject();
  const on = (name: string) => project.tools.some(({ spec, active }) => active && spec?.name === name);
  const power = {
    fileRead: on("read"),
    fileWrite: on("write"),
    fileEdit: on("edit"),
    glob: on("find"),
    grep: on("grep"),
    bash: on("bash"),
  };
  const files = rules.get(task) ?? [];
  return {
    rulesFiles: files.map(({ path, text }) => `<File name="${path}">\n${text}\n</File>`).join("\n"),
    customInstructions: task.profile.customInstructions,
    toolConstants: TOOL_CONSTANTS,
    toolPermissions: {
      powerTools: { ...power, anyEnabled: Object.values(power).includes(true) },
      todoTools: on("todo"),
      subagents: on("subagent"),
      skills: { allowed: on("skill") },
      memory: {
        enabled: project.memoryEnabled,
        retrieveAllowed: on("memory_search"),
        storeAllowed: on("memory_store"),
        deleteAllowed: on("memory_forget"),
      },
    },
  };
}

async function render(task: Task, name: string, data: Json, prompt: string): Promise<string | undefined> {
  const folder = host().workspace;
  const place = { projectDir: folder, taskDir: folder, osName: "Linux" };
  const shown = { name, data: { ...place, currentDate: new Date().toDateString(), ...data }, prompt };
  return (await fire("onPromptTemplate", task, shown, "prompt")).prompt;
}

export function hookTemplates(): void {
  hook("prompt_template", ["onPromptTemplate"], async ({ name, prompt }, task) => {
    const theirs = NAMES.get(name) ?? name;
    if (name !== "system") return { prompt: await render(task, theirs, {}, prompt) };
    // The host's prompt has no workflow of its own.
    const data = await systemData(task);
    const workflow = await render(task, "workflow", data, "");
    const joined = workflow && `${prompt}\n\n${workflow}`;
    return { prompt: (await render(task, theirs, { ...data, workflow }, joined || prompt)) ?? joined };
  });
  hook("rule_files", ["onRuleFilesRetrieved", "onPromptTemplate"], async ({ files }, task) => {
    const shown = files.map(({ path }) => ({ path, readOnly: true, source: "project-rule" }));
    const chosen: Json[] | undefined = (await fire("onRuleFilesRetrieved", task, { files: shown }, "files"))
      .files;
    const read = async ({ path }: Json) =>
      files.find((file) => file.path === path) ?? {
        path,
        text: new TextDecoder().decode(await readFile(resolve(host().workspace, path))),
      };
    const kept = chosen && (await Promise.all(chosen.map(read)));
    rules.set(task, kept ?? files);
    const remove = files.filter((file) => kept && !kept.includes(file)).map(({ path }) => path);
    return kept && { files: kept, remove };
  });
}
