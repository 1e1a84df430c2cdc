/** `ctx.ui`. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import type { Context, Init, Json, types as t } from "stockade-sdk";
import { ask, host, write } from "stockade-sdk/scope";
import { closeSurface, closeSurfaces, custom, OWN_KEYS, Surface, terminal, tui } from "./components.ts";
import { editor, resetEditor } from "./editor.ts";
import { declined } from "./limits.ts";
import { mirror } from "./mirror.ts";
import { Theme, theme } from "./theme.ts";

const statuses = new Map<string, string>();
const widgets = new Set<string>();
let working: Init<t.WorkingIndicator> = {};

const inTerminal = () => host().frontEnd === "tui";

/** A dialog that is dismissed by its signal or its time-out has no answer. */
async function dialog<T>({ signal, timeout }: Json = {}, show: (ctx: Context) => Promise<T>) {
  const dismissed = AbortSignal.any([signal, timeout && AbortSignal.timeout(timeout)].filter(Boolean));
  try {
    return await ask((ctx) => show(ctx.withSignal(dismissed)));
  } catch (error) {
    if (dismissed.aborted) return undefined;
    throw error;
  }
}

function setWorking(change: Init<t.WorkingIndicator>): void {
  working = { ...working, ...change };
  const now = working;
  if (inTerminal()) write("The working indicator", (ctx) => ctx.terminal.setWorking(now));
}

function place(name: string, where: t.Place, factory: Json, ...more: unknown[]): void {
  closeSurface(name);
  if (factory && inTerminal()) new Surface(name, factory(tui, theme, ...more), { place: where });
}

const footerData = {
  getGitBranch(): string | null {
    try {
      const head = readFileSync(join(host().workspace, ".git/HEAD"), "utf8");
      return /^ref: refs\/heads\/(.*)/.exec(head)?.[1] ?? "detached";
    } catch {
      return null;
    }
  },
  getExtensionStatuses: () => statuses,
  getAvailableProviderCount: () => new Set(mirror.models?.map(({ id }) => id.split("/")[0])).size,
  onBranchChange(listener: () => void): () => void {
    let branch = footerData.getGitBranch();
    const timer = setInterval(() => {
      const before = branch;
      branch = footerData.getGitBranch();
      if (branch !== before) listener();
    }, 2000);
    return () => clearInterval(timer);
  },
};

export const ui = {
  select: (title: string, options: string[], more?: Json) =>
    dialog(more, (ctx) => ctx.ui.select({ title, options })),
  confirm: async (title: string, message: string, more?: Json) =>
    (await dialog(more, (ctx) => ctx.ui.confirm({ title, message }))) ?? false,
  // The host's field has no placeholder, and one that was filled in would be taken for the answer.
  input: (title: string, placeholder?: string, more?: Json) =>
    dialog(more, (ctx) => ctx.ui.input({ title: placeholder ? `${title} (${placeholder})` : title })),
  editor: (title: string, text?: string) => dialog({}, (ctx) => ctx.ui.editor({ title, text })),
  notify(message: string, type?: string): void {
    const level = type === "warning" || type === "error" ? type : "info";
    write("ui.notify", (ctx) => ctx.ui.notify({ message: String(message), level }));
  },
  setStatus(key: string, text?: string): void {
    if ((statuses.get(key) ?? "") === (text ?? "")) return;
    if (text) statuses.set(key, text);
    else statuses.delete(key);
    write("ui.setStatus", (ctx) => ctx.ui.setStatus({ key, text }));
    tui.requestRender();
  },
  setWidget(key: string, content: Json, options?: Json): void {
    const below = options?.placement === "belowEditor";
    const lines = Array.isArray(content) ? [...content] : [];
    place(`widget ${key}`, below ? "below" : "above", typeof content === "function" && content);
    if (lines.length ? widgets.add(key) : widgets.delete(key)) {
      write("ui.setWidget", (ctx) => ctx.ui.setWidget({ key, lines, below }));
    }
  },
  setFooter: (factory: Json) =>
    place("footer", "footer", factory && ((...two: Json[]) => factory(...two, footerData))),
  setHeader: (factory: Json) => place("header", "header", factory),
  setTitle: (title: string) => void (inTerminal() && tui.terminal.setTitle(title)),
  setWorkingMessage: (message?: string) => setWorking({ message }),
  setWorkingVisible: (visible: boolean) => setWorking({ hidden: !visible }),
  setWorkingIndicator: ({ frames, intervalMs }: Json = {}) =>
    setWorking({ frames: frames?.length === 0 ? [""] : frames, intervalMs }),
  setHiddenThinkingLabel: (reasoningLabel?: string) => setWorking({ reasoningLabel }),
  custom: async (factory: Json, options?: Json) => (inTerminal() ? custom(factory, options) : undefined),
  onTerminalInput: () => (inTerminal() ? declined("ui.onTerminalInput", OWN_KEYS)() : () => {}),
  ...editor,
  theme,
  getAllThemes: () => terminal.themes.map((name) => ({ name, path: undefined })),
  getTheme(name: string): Theme | undefined {
    if (name === theme.name) return theme;
    return terminal.themes.includes(name) ? new Theme().adopt(name, !name.includes("light")) : undefined;
  },
  setTheme(wanted: string | { name?: string }): { success: boolean; error?: string } {
    const name = typeof wanted === "string" ? wanted : (wanted.name ?? "");
    if (!terminal.themes.includes(name)) return { success: false, error: `There is no theme named ${name}.` };
    write("ui.setTheme", (ctx) => ctx.terminal.setTheme(name));
    return { success: true };
  },
  getToolsExpanded: () => terminal.expanded,
  setToolsExpanded(value: boolean): void {
    terminal.expanded = value;
    write("ui.setToolsExpanded", (ctx) => ctx.terminal.setExpanded({ value }));
  },
} satisfies Record<keyof ExtensionUIContext, unknown>;

/** Takes down all that the extension shows, as Pi does when the session is replaced. */
export function resetUi(): void {
  closeSurfaces();
  resetEditor();
  for (const key of [...statuses.keys()]) ui.setStatus(key);
  for (const key of [...widgets]) ui.setWidget(key, undefined);
  if (Object.keys(working).length) {
    working = {};
    setWorking({});
  }
}
