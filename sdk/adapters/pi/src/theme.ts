/** Pi's `Theme`, in the terminal's colours. Pi's own class would cost half a second to load. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Json } from "stockade-sdk";
import { AGENT, piTui } from "./modules.ts";

const SHARED = ["text", "accent", "muted", "border", "success", "warning", "error"];

const style = (on: number, off: number) => (text: string) => `\x1b[${on}m${text}\x1b[${off}m`;

function palette(dark: boolean): Json {
  const file = join(AGENT, `modes/interactive/theme/${dark ? "dark" : "light"}.json`);
  const { vars, colors } = JSON.parse(readFileSync(file, "utf8"));
  const resolved = (value: Json): Json => (value in vars ? resolved(vars[value]) : value);
  return Object.fromEntries(Object.entries(colors).map(([name, value]) => [name, resolved(value)]));
}

export class Theme {
  name = "dark";
  appearance = "dark";
  #colors: Json = palette(true);
  readonly #parsed = new Map<string, Json>();

  readonly style = (text: string, options: Json) => {
    const [fg, bg] = [options.fg, options.bg].map((each) =>
      typeof each === "string" ? this.#color(each) : each,
    );
    return piTui.styleText(text, { ...options, fg, bg }, "truecolor");
  };
  readonly bold = style(1, 22);
  readonly italic = style(3, 23);
  readonly underline = style(4, 24);
  readonly inverse = style(7, 27);
  readonly strikethrough = style(9, 29);
  readonly fg = (color: string, text: string) => `${this.getFgAnsi(color)}${text}\x1b[39m`;
  readonly bg = (color: string, text: string) => `${this.getBgAnsi(color)}${text}\x1b[49m`;
  readonly getFgAnsi = (color: string) => piTui.foregroundAnsi(this.#color(color), "truecolor");
  readonly getBgAnsi = (color: string) => piTui.backgroundAnsi(this.#color(color), "truecolor");
  readonly getColorMode = () => "truecolor";
  readonly getBashModeBorderColor = () => (text: string) => this.fg("bashMode", text);
  readonly getThinkingBorderColor = (level: string) => (text: string) =>
    this.fg(`thinking${level.charAt(0).toUpperCase()}${level.slice(1)}`, text);

  /** The colours that the host has no name for are those of Pi's dark or light theme. */
  adopt(name: string, dark: boolean, colors: Record<string, string> = {}): this {
    this.name = name;
    this.appearance = dark ? "dark" : "light";
    this.#parsed.clear();
    this.#colors = palette(dark);
    for (const each of SHARED) this.#colors[each] = colors[each]?.slice(0, 7) || this.#colors[each];
    return this;
  }

  get colors(): Json {
    return Object.fromEntries(Object.keys(this.#colors).map((name) => [name, this.#color(name)]));
  }

  #color(name: string): Json {
    if (!Object.hasOwn(this.#colors, name)) throw new Error(`Unknown theme color: ${name}`);
    if (!this.#parsed.has(name)) this.#parsed.set(name, piTui.parseColor(this.#colors[name]));
    return this.#parsed.get(name);
  }
}

export const theme = new Theme();

// Where Pi's own components look for it.
for (const scope of ["@earendil-works", "@mariozechner"]) {
  Object.assign(globalThis, { [Symbol.for(`${scope}/pi-coding-agent:theme`)]: theme });
}
