/** The terminal's editor: its text, completions for it, and a component in its place. */

import { join } from "node:path";
import type { Json, types as t } from "stockade-sdk";
import { detached, held, host, report, write } from "stockade-sdk/scope";
import { closeSurface, keybindings, Surface, tui } from "./components.ts";
import { AGENT, piFile } from "./modules.ts";

// The host completes commands and paths by itself, so a provider has nothing to fall back on.
const NO_SUGGESTIONS = {
  getSuggestions: async () => null,
  shouldTriggerFileCompletion: () => true,
  applyCompletion(lines: string[], cursorLine: number, cursorCol: number, item: Json, prefix: string) {
    const line = lines[cursorLine] ?? "";
    const before = line.slice(0, cursorCol - prefix.length) + item.value;
    return {
      lines: lines.with(cursorLine, before + line.slice(cursorCol)),
      cursorLine,
      cursorCol: before.length,
    };
  },
};

let text = "";
let watching = false;
let provider: Json = NO_SUGGESTIONS;
let suggesting = new AbortController();
let replacement: { factory: Json; component: Json } | undefined;

async function suggest({ revision, cursor }: t.EditorState): Promise<void> {
  suggesting.abort();
  suggesting = new AbortController();
  const before = [...text].slice(0, cursor).join("").split("\n");
  const place = [text.split("\n"), before.length - 1, before.at(-1)?.length];
  const found = await provider.getSuggestions(...place, { signal: suggesting.signal });
  if (!found?.items.length) return;
  const items = found.items.slice(0, 100).map(({ value, label, description }: Json) => ({
    value,
    description: description ?? (label === value ? "" : label),
  }));
  await host().terminal.suggest({ revision, prefix: found.prefix, items });
}

async function follow(): Promise<void> {
  for (let state = await host().terminal.editor({}); state.available; ) {
    text = state.text;
    suggest(state).catch((error) => report("An autocomplete provider failed", error));
    state = await host().terminal.editor({ revision: state.revision });
  }
}

/** Starts to mirror the text. Unless it is `needed` now, a missing grant is no matter. */
export function watchEditor(needed: boolean): void {
  if (watching || host().frontEnd !== "tui" || !(needed || held().includes("session:write"))) return;
  watching = true;
  detached(follow).catch(() => {
    // A refusal is not made again until the grant is there.
    watching = !held().includes("session:write");
  });
}

export function resetEditor(): void {
  provider = NO_SUGGESTIONS;
}

function change(member: string, given: string, insert: boolean): void {
  if (host().frontEnd !== "tui") return;
  text = insert ? text + given : given;
  if (!replacement) write(member, (ctx) => ctx.terminal.setEditorText({ text: given, insert }));
  else if (insert) replacement.component.handleInput(`\x1b[200~${given}\x1b[201~`);
  else replacement.component.setText(given);
  tui.requestRender();
}

export const editor = {
  getEditorText(): string {
    watchEditor(true);
    return replacement?.component.getText() ?? text;
  },
  setEditorText: (given: string) => change("ui.setEditorText", given, false),
  pasteToEditor: (given: string) => change("ui.pasteToEditor", given, true),
  addAutocompleteProvider(factory: Json): void {
    provider = factory(provider);
    watchEditor(true);
  },
  getEditorComponent: () => replacement?.factory,
  setEditorComponent(factory: Json): void {
    closeSurface("editor");
    if (!factory || host().frontEnd !== "tui") return;
    const styles = piFile(join(AGENT, "modes/interactive/theme/theme.js")).getEditorTheme();
    const component = factory(tui, styles, keybindings());
    const send = (member: string, call: Json) => detached(() => write(member, call));
    component.setText(text);
    component.onChange = (now: string) =>
      send("The editor", () => host().terminal.setEditorText({ text: now }));
    component.onSubmit = (now: string) => {
      component.addToHistory?.(now);
      if (now.trim()) send("The editor", () => host().terminal.submit(now));
    };
    component.onEscape ??= () => send("The editor", () => host().agent.abort());
    new Surface("editor", component, "editor", () => {
      replacement = undefined;
    });
    replacement = { factory, component };
  },
};
