/** `turn_end` and `agent_before_settle`, whose handlers may add entries and ask for one more model call. */

import type { Json } from "stockade-sdk";
import { detached, write } from "stockade-sdk/scope";
import type { Run } from "./events.ts";
import { ignored } from "./limits.ts";
import { piAgent } from "./modules.ts";
import { appendEntry, sendMessage, sessionManager } from "./session.ts";

/** After a "turn" the model is called again anyway, since it has tool results to read. */
type Boundary = "turn" | "last turn" | "run";

function preview(boundary: Boundary): Json {
  return {
    get contextEntries() {
      return sessionManager.buildSessionProjection().entries;
    },
    get contextMessages() {
      return sessionManager.buildSessionProjection().messages;
    },
    get llmMessages() {
      return piAgent.convertToLlm(this.contextMessages);
    },
    pendingMessages: [],
    canContinue: boundary === "turn",
  };
}

function store(draft: Json): void {
  if (draft.type === "custom") appendEntry(draft.customType, draft.data);
  else if (draft.type === "custom_message") {
    sessionManager.appendCustomMessageEntry(draft.customType, draft.content, draft.display, draft.details);
  } else if (draft.type === "context_edit" && draft.replacement === null) {
    write("A context_edit entry", (ctx) => ctx.session.removeMessages({ ids: [draft.targetId] }));
  } else
    ignored(draft.type === "context_edit" ? "a context_edit's replacement" : `a ${draft.type} entry here`);
}

export async function atBoundary(
  boundary: Boundary,
  stopReason: Json,
  fields: object,
  run: Run,
): Promise<void> {
  const outcome = stopReason === "aborted" || stopReason === "error" ? stopReason : "completed";
  const event = { ...fields, entries: [] as Json[], continue: false, context: preview(boundary), outcome };
  const result = await run(event);
  const drafts: Json[] = result?.entries ?? event.entries;
  const goesOn = (result?.continue ?? event.continue) && boundary !== "turn";
  // The last message is queued, and not stored, because that is what makes the host go on.
  const opening = goesOn ? drafts.findLast(({ type }) => type === "custom_message") : undefined;
  for (const draft of drafts) if (draft !== opening) store(draft);
  if (opening)
    sendMessage(opening, { triggerTurn: true, deliverAs: boundary === "run" ? "followUp" : "steer" });
  else if (goesOn) detached(() => write("A handler's continue", (ctx) => ctx.agent.resume()));
}
