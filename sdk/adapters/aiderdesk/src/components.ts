/** The extension's JSX components, which the web interface draws. */

import type { Context, Json } from "stockade-sdk";
import { parseJson } from "stockade-sdk/adapter";
import { ask, host, write } from "stockade-sdk/scope";
import { extensionContext } from "./context.ts";
import { ext, has, instance } from "./instance.ts";
import { forTask, holds, project, refreshProject, type Task } from "./mirror.ts";
import { type Offer, offer } from "./offers.ts";

const SETTINGS = "stockade-settings";
const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;
const MOST_ALIASES = 10_000;

// The page knows a response by the id that it was stored with, and the extension by the one that it streamed with.
const storedIds = new Map<string, string>();
let offered = false;

export function aliasId(streamed: string, stored: string): void {
  storedIds.set(streamed, stored);
  if (storedIds.size > MOST_ALIASES) storedIds.delete(storedIds.keys().next().value as string);
  refreshData();
}

/** As JSON, which is all that crosses to the page. */
function forPage(value: unknown): Json {
  const text = JSON.stringify(value ?? null, (_, item) =>
    item instanceof Map ? Object.fromEntries(item) : item,
  );
  return parseJson(text.replace(UUID, (id) => storedIds.get(id) ?? id));
}

export function refreshData(componentId = ""): void {
  if (offered && holds("components"))
    write("triggerUIDataRefresh", (ctx) => ctx.web.refreshData(componentId));
}

export const showComponents = (): Promise<void> => offer(project.current);

/** AiderDesk's window does these for a component. Here the extension does, within its grants. */
const WINDOW = new Map<string, (context: Json, ...args: Json[]) => unknown>([
  ["activate_task", (_, id) => ask((ctx) => ctx.session.switch(id))],
  ["resume_task", (context) => context.getTaskContext().resumeTask()],
  ["run_prompt", (context, prompt) => context.getTaskContext().runPrompt(prompt)],
]);

function perform(id: string, action: string, args: Json[], context: Json): unknown {
  const ofWindow = WINDOW.get(action);
  if (ofWindow) return ofWindow(context, ...args);
  const saves = id === SETTINGS && action === "save_settings";
  const member = saves ? "saveConfigData" : "executeUIExtensionAction";
  if (!has(member)) throw new Error(`The extension has no ${member}.`);
  if (saves) return instance.saveConfigData(args[0], context);
  return instance.executeUIExtensionAction(id === SETTINGS ? "config" : id, action, args, context);
}

function componentOffer(definition: Json, libraries: Json): Offer {
  const { id, placement, jsx, name: title, loadData, noDataCache, messageFilter } = definition;
  const spec = { id, placement, jsx, title, noDataCache, messageFilter, libraries };
  const data = (ctx: Context) =>
    forTask(ctx, async (task) => {
      const context = extensionContext(task);
      return forPage(
        await (id === SETTINGS
          ? instance.getConfigData?.(context)
          : instance.getUIExtensionData?.(id, context)),
      );
    });
  const actions =
    (action: string) =>
    (ctx: Context, ...args: Json[]) =>
      forTask(ctx, async (task) => {
        await refreshProject();
        const result = await perform(id, action, args, extensionContext(task));
        await offer(task);
        return forPage(result);
      });
  return {
    name: `component ${id}`,
    identity: [spec, loadData],
    register: () => ext.component({ ...spec, data: loadData ? data : undefined, actions }),
  };
}

/** Where no page could draw them, the user is not asked for the grant. */
export function listComponents(task: Task | undefined): Offer[] {
  if (!holds("components") && host().frontEnd !== "web") return [];
  const context = extensionContext(task);
  const definitions: Json[] = [...(instance.getUIComponents?.(context) ?? [])];
  const jsx = instance.getConfigComponent?.(context);
  if (jsx) definitions.push({ id: SETTINGS, placement: "settings", jsx, loadData: true, noDataCache: true });
  offered = definitions.length > 0;
  const libraries = instance.getUIComponentsLibraries?.();
  return definitions.map((each) => componentOffer(each, libraries));
}
