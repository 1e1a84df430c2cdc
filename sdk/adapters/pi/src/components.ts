/** Pi's TUI components stay in this process. The host sends their room and keys, and gets lines. */

import { join } from "node:path";
import type { Context, Init, Json, types as t } from "stockade-sdk";
import { ask, detached, host, report, unsupported, write } from "stockade-sdk/scope";
import { declined } from "./limits.ts";
import { fire } from "./local.ts";
import { AGENT, patch, piFile, piTui } from "./modules.ts";
import { theme } from "./theme.ts";

const FRAME_MILLISECONDS = 33;
const MOST_LINES = 500;
const CURSOR_MARKER = "\x1b_pi:c\x07";
export const OWN_KEYS = "an extension gets only the keys of its own components";
const OWN_FRAME = "an extension draws only inside its own frames";
const KEYBINDINGS = join(AGENT, "core/keybindings.js");

type Placement = Omit<Init<t.OpenComponentRequest>, "key"> | "editor";

const surfaces = new Map<string, Surface>();
const schemeListeners = new Set<(scheme: string) => void>();
let scheduled = false;
let opened = 0;
let bindings: Json;

export const terminal = { width: 80, height: 24, themes: [] as string[], expanded: false };

/** One component on the screen. Opening another under its key closes it. */
export class Surface {
  readonly component: Json;
  placement: Placement;
  /** What takes the keys, which may be a child of the component. */
  focus: Json;
  hidden = false;
  /** Asked again whenever the terminal changes. */
  fits = () => true;
  #fitted = true;
  readonly #name: string;
  readonly #onClose: () => void;
  #key = "";
  #width = 0;
  #drawn = "";

  constructor(name: string, component: Json, placement: Placement, onClose = () => {}) {
    surfaces.get(name)?.close();
    surfaces.set(name, this);
    this.#name = name;
    this.#onClose = onClose;
    this.component = this.focus = component;
    this.placement = placement;
    this.show();
  }

  get takesKeys(): boolean {
    const { placement } = this;
    return placement === "editor" || (/panel|overlay/.test(String(placement.place)) && !placement.passive);
  }

  /** Opens it, or moves it to its placement. */
  show(): void {
    const { placement } = this;
    const fresh = !this.#key;
    this.#key ||= `component-${++opened}`;
    const key = this.#key;
    this.hidden = false;
    if ("focused" in this.component) this.component.focused = this.takesKeys;
    write("A component", async (ctx) => {
      let open = false;
      try {
        open = await (placement === "editor"
          ? ctx.terminal.openEditor(key)
          : ctx.terminal.open({ ...placement, key }));
      } finally {
        if (!open) this.close();
      }
      // A dialog belongs to the handler that waits for it, whose deadline then pauses.
      if (open && fresh)
        void this.#listen(key, this.takesKeys && placement !== "editor" ? ctx : detached(host));
    });
  }

  hide(): void {
    const key = this.#key;
    this.hidden = true;
    this.#key = this.#drawn = "";
    this.#width = 0;
    if (key) write("A component", (ctx) => ctx.terminal.close(key));
  }

  refit(): void {
    if (this.fits() === this.#fitted) return;
    this.#fitted = !this.#fitted;
    if (this.#fitted) this.show();
    else this.hide();
  }

  close(): void {
    if (surfaces.get(this.#name) !== this) return;
    surfaces.delete(this.#name);
    this.hide();
    this.#onClose();
    this.component.dispose?.();
  }

  async draw(): Promise<void> {
    if (!this.#width) return;
    const lines = linesOf(this.component, this.#width).slice(0, MOST_LINES);
    if (JSON.stringify(lines) === this.#drawn) return;
    this.#drawn = JSON.stringify(lines);
    await detached(host).terminal.draw({ key: this.#key, lines });
  }

  async #listen(key: string, ctx: Context): Promise<void> {
    try {
      while (this.#key === key) {
        for (const { kind, width, data } of await ctx.terminal.events(key)) {
          if (this.#key !== key) return;
          if (kind === "closed") return this.close();
          this.#width = width;
          if (kind !== "resize" && data) this.focus?.handleInput?.(data);
        }
        tui.requestRender();
      }
    } catch (error) {
      report("A component failed", error);
      this.close();
    }
  }
}

export function linesOf(component: Json, width: number): string[] {
  return component.render(width).map((line: string) => line.replaceAll(CURSOR_MARKER, ""));
}

export function closeSurface(name: string): void {
  surfaces.get(name)?.close();
}

export function closeSurfaces(): void {
  for (const surface of [...surfaces.values()]) surface.close();
}

async function drawAll(): Promise<void> {
  const failed = (surface: Surface) => (error: unknown) => {
    report("A component failed", error);
    surface.close();
  };
  await Promise.all([...surfaces.values()].map((surface) => surface.draw().catch(failed(surface))));
}

function openOverlay(component: Json, options: Json = {}, onClose?: () => void): Surface {
  const ignored = ["offsetX", "offsetY", "row", "col", "margin"].filter((name) => options[name]);
  if (ignored.length)
    console.error(`stockade places an overlay by its anchor, without ${ignored.join(" or ")}.`);
  const size = (value: Json, whole: number) =>
    Math.max(
      0,
      Math.floor(typeof value === "string" ? (Number.parseFloat(value) * whole) / 100 : value) || 0,
    );
  const placement: Placement = {
    place: "overlay",
    passive: Boolean(options.nonCapturing),
    anchor: (options.anchor ?? "center").replace("-center", ""),
    width: Math.max(size(options.width ?? component.width, terminal.width), options.minWidth ?? 0),
    height: size(options.maxHeight, terminal.height),
  };
  const surface = new Surface(`overlay ${++opened}`, component, placement, onClose);
  if (options.visible) surface.fits = () => Boolean(options.visible(terminal.width, terminal.height));
  surface.refit();
  return surface;
}

function handleOf(surface: Surface): Json {
  const setPassive = (passive: boolean) => () => {
    surface.placement = { ...(surface.placement as object), passive };
    if (!surface.hidden) surface.show();
  };
  return {
    hide: () => surface.close(),
    setHidden: (hidden: boolean) => (hidden ? surface.hide() : surface.show()),
    isHidden: () => surface.hidden,
    focus: setPassive(false),
    unfocus: setPassive(true),
    isFocused: () => focused() === surface,
  };
}

const focused = () => [...surfaces.values()].findLast((surface) => surface.takesKeys && !surface.hidden);
const overlays = () =>
  [...surfaces].filter(([name]) => name.startsWith("overlay")).map(([, surface]) => surface);

const raw = (member: string) => unsupported(member, "an extension cannot take over the terminal");

export const tui = {
  terminal: {
    get columns() {
      return terminal.width;
    },
    get rows() {
      return terminal.height;
    },
    kittyProtocolActive: false,
    setTitle: (title: string) => write("terminal.setTitle", (ctx) => ctx.terminal.setTitle(title)),
    write: declined("tui.terminal.write", "an extension cannot send control codes"),
  },
  requestRender(): void {
    if (scheduled) return;
    scheduled = true;
    detached(() =>
      setTimeout(() => {
        scheduled = false;
        void drawAll();
      }, FRAME_MILLISECONDS),
    );
  },
  invalidate(): void {
    for (const surface of surfaces.values()) {
      surface.refit();
      surface.component.invalidate?.();
    }
    tui.requestRender();
  },
  setFocus(component: Json): void {
    const surface = focused();
    if (surface && component) surface.focus = component;
  },
  showOverlay: (component: Json, options?: Json) => handleOf(openOverlay(component, options)),
  hideOverlay: () => overlays().at(-1)?.close(),
  hasOverlay: () => overlays().some((surface) => !surface.hidden),
  getShowHardwareCursor: () => false,
  getClearOnShrink: () => false,
  // The host draws the screen, so these settings of Pi's renderer have nothing to change.
  setShowHardwareCursor() {},
  setClearOnShrink() {},
  setTerminalColorSchemeNotifications() {},
  setSuspendSignalHandler() {},
  mode: "regular",
  fullRedraws: 0,
  onDebug: undefined,
  children: [],
  renderNow: () => void detached(drawAll),
  queryTerminalColors: async () => ({}),
  onTerminalColorSchemeChange(listener: (scheme: string) => void): () => void {
    schemeListeners.add(listener);
    return () => void schemeListeners.delete(listener);
  },
  addInputListener: declined("tui.addInputListener", OWN_KEYS),
  removeInputListener() {},
  addChild: declined("tui.addChild", OWN_FRAME),
  removeChild: declined("tui.removeChild", OWN_FRAME),
  clear: declined("tui.clear", OWN_FRAME),
  stop: raw("tui.stop"),
  start: raw("tui.start"),
};

/** Pi's default keys, which its components ask for. */
export function keybindings(): Json {
  if (!bindings) {
    bindings = piFile(KEYBINDINGS).KeybindingsManager.create();
    piTui.setKeybindings(bindings);
  }
  return bindings;
}

/** `ctx.ui.custom`. It gives undefined if the user closes it with Ctrl+C. */
export function custom(factory: Json, { overlay, overlayOptions, onHandle }: Json = {}): Promise<unknown> {
  const prompt = { reason: "ui_prompt", kind: "custom" };
  void fire("ui_prompt_start", { ...prompt });
  return new Promise((resolve, reject) => {
    let surface: Surface | undefined;
    let ended = false;
    const done = (result: unknown) => {
      ended = true;
      resolve(result);
      surface?.close();
    };
    ask(async () => {
      const component = await factory(tui, theme, keybindings(), done);
      if (ended) return component.dispose?.();
      const options = typeof overlayOptions === "function" ? overlayOptions() : overlayOptions;
      const closed = () => resolve(undefined);
      surface = overlay
        ? openOverlay(component, options, closed)
        : new Surface(`panel ${++opened}`, component, { place: "panel" }, closed);
      if (overlay) onHandle?.(handleOf(surface));
    }).catch(reject);
  }).finally(() => fire("ui_prompt_end", { ...prompt }));
}

/** Follows the terminal's size and theme, if there is a terminal. */
export async function watchTerminal(): Promise<void> {
  // Hints such as "ctrl+o to expand" read the keys from a global.
  const hints = join(AGENT, "modes/interactive/components/keybinding-hints.js");
  patch(hints, "keyText = $(keyText)", (keyText) => (name: string) => keybindings() && keyText(name));
  if (host().frontEnd !== "tui") return;
  const next = async (revision: number): Promise<number> => {
    const state = await detached(host).terminal.state({ revision });
    if (!state.available) return 0;
    Object.assign(terminal, {
      width: state.width,
      height: state.height,
      themes: state.themes,
      expanded: state.expanded,
    });
    const before = theme.appearance;
    theme.adopt(state.theme, state.dark, state.colors);
    if (theme.appearance !== before) for (const listener of schemeListeners) listener(theme.appearance);
    tui.invalidate();
    return state.revision;
  };
  const follow = async (revision: number) => {
    while (revision) revision = await next(revision);
  };
  // It ends with an error when the host goes, or if `ui` is refused, which the host reports.
  follow(await next(0).catch(() => 0)).catch(() => {});
}
