/** The events on a tool call's way. A throw here fails the hook, so the host blocks the call. */

import { isDeepStrictEqual } from "node:util";
import type { Json } from "stockade-sdk";
import { stringifyJson } from "stockade-sdk/adapter";
import { changedInput, hostResult, showCall, showOutput } from "./calls.ts";
import { blockOf, fire, hook } from "./instance.ts";
import { holds, type Task } from "./mirror.ts";

const APPROVAL = ["onToolApproval", "onHandleApproval"];
const MOST_REMEMBERED = 256;

type Verdict = { block?: string; approve?: boolean };

// The host asks about few calls, but these handlers must see all, and each only once.
const verdicts = new Map<string, { input: Json; verdict: Verdict }>();

async function judge(task: Task, name: string, hostInput: Json): Promise<Verdict> {
  const { toolName, inputs } = showCall(name, hostInput);
  let approve = true;
  for (const input of inputs) {
    let answer = await fire("onToolApproval", task, { toolName, input }, "blocked", "allowed");
    if (answer.blocked) return blockOf("onToolApproval", answer);
    if (!answer.allowed) {
      const subject = name === "bash" ? `Command: ${input.command}` : stringifyJson(input);
      const text = `Approve ${toolName}${input.filePath ? ` of '${input.filePath}'` : ""}?`;
      answer = await fire("onHandleApproval", task, { key: toolName, text, subject }, "blocked", "allowed");
      if (answer.blocked) return blockOf("onHandleApproval", answer);
    }
    approve &&= Boolean(answer.allowed);
  }
  return approve ? { approve } : {};
}

function deniedByProfile(task: Task, name: string, input: Json): string | undefined {
  const { toolSettings, enabledSubagentIds: allowed } = task.profile;
  if (name === "subagent" && allowed && !allowed.includes(input.profile))
    return `the profile allows only these sub-agents: ${allowed.join(", ") || "none"}`;
  const patterns: string = name === "bash" ? (toolSettings?.["power---bash"]?.deniedPattern ?? "") : "";
  const found = patterns.split(";").find((pattern) => pattern && new RegExp(pattern).test(input.command));
  return found && `the profile denies commands that match ${found}`;
}

export function hookTools(): void {
  hook("tool_call", ["onToolCalled", "getAgents", ...APPROVAL], async (event, task, { signal }) => {
    const { toolCallId, toolName: name } = event;
    const { toolName, inputs } = showCall(name, event.input);
    for (const [at, input] of inputs.entries()) {
      const shown = { toolCallId, toolName, agentProfile: task.profile, input, abortSignal: signal };
      const change = await fire("onToolCalled", task, shown, "input", "output", "blocked");
      if (change.blocked) return blockOf("onToolCalled", change);
      if (change.output && holds("tools:rewrite")) return { result: hostResult(name, change.output) };
      if (change.output)
        return { block: typeof change.output === "string" ? change.output : stringifyJson(change.output) };
      inputs[at] = change.input ?? input;
    }
    const changed = changedInput(name, event.input, inputs);
    const input = changed ?? event.input;
    const denial = deniedByProfile(task, name, input);
    const verdict = denial ? { block: denial } : await judge(task, name, input);
    if (verdict.block) return verdict;
    verdicts.set(toolCallId, { input, verdict });
    if (verdicts.size > MOST_REMEMBERED) verdicts.delete(verdicts.keys().next().value as string);
    return { input: changed };
  });

  hook("tool_approval", APPROVAL, async ({ toolCallId, toolName, input }, task) => {
    const earlier = verdicts.get(toolCallId);
    verdicts.delete(toolCallId);
    return earlier && isDeepStrictEqual(earlier.input, input)
      ? earlier.verdict
      : judge(task, toolName, input);
  });

  hook("tool_result", ["onToolFinished"], async (event, task) => {
    const { toolName, inputs } = showCall(event.toolName, event.input);
    const original = showOutput(event.toolName, event);
    let output = original;
    for (const input of inputs) {
      const shown = { toolCallId: event.toolCallId, toolName, agentProfile: task.profile, input, output };
      output = (await fire("onToolFinished", task, shown, "output")).output ?? output;
    }
    if (isDeepStrictEqual(output, original)) return;
    const { content, details, isError } = hostResult(event.toolName, output);
    return { content, details, isError };
  });
}
