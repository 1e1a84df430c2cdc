/** The extension's JSX components, which the web interface draws. */

import type { Json } from "stockade-sdk";
import { parseJson } from "stockade-sdk/adapter";
import { host, write } from "stockade-sdk/scope";
import { extensionContext } from "./context.ts";
import { has, hook, instance } from "./instance.ts";
import { holds, project, refreshProject } from "./mirror.ts";
import { offer } from "./offers.ts";

const SETTINGS = "stockade-settings";
const MEMBERS = ["getUIComponents", "getConfigComponent"];
const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;
const MOST_ALIASES = 10_000;

// The page knows a response by the id that it was stored with, and the extension by the one that it streamed with.
const storedIds = new Map<string, string>();
let hooked = false;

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
  if (hooked && holds("components")) write("triggerUIDataRefresh", (ctx) => ctx.web.refreshData(componentId));
}

/** Where no page could draw them, the user is not asked for the grant. */
export async function showComponents(): Promise<void> {
  if (!has(...MEMBERS) || !(holds("components") || host().frontEnd === "web")) return;
  if (!hooked) hookComponents();
  const context = extensionContext(project.current);
  const components = (instance.getUIComponents?.(context) ?? []).map(
    ({ id, placement, jsx, name, loadData, noDataCache, messageFilter }: Json) => {
      return { id, placement, jsx, name, loadData, noDataCache, messageFilter };
    },
  );
  const jsx = instance.getConfigComponent?.(context);
  if (jsx) components.push({ id: SETTINGS, placement: "settings", jsx, loadData: true, noDataCache: true });
  await host().web.setComponents({ components, libraries: instance.getUIComponentsLibraries?.() ?? {} });
}

function hookComponents(): void {
  hooked = true;
  hook("component_data", MEMBERS, async ({ componentId }, task) => {
    const context = extensionContext(task);
    const data =
      componentId === SETTINGS
        ? instance.getConfigData?.(context)
        : instance.getUIExtensionData?.(componentId, context);
    return { data: forPage(await data) };
  });
  hook("component_action", MEMBERS, async ({ componentId, action, args }, task) => {
    await refreshProject();
    const context = extensionContext(task);
    const member = componentId === SETTINGS ? "saveConfigData" : "executeUIExtensionAction";
    if (!has(member)) return { error: `The extension has no ${member}.` };
    const result = await (componentId === SETTINGS
      ? instance.saveConfigData(args[0], context)
      : instance.executeUIExtensionAction(componentId, action, args ?? [], context));
    await offer(task);
    return { result: forPage(result) };
  });
}
