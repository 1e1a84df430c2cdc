/** Pi's `Theme`, in the terminal's colours. Pi's own class would cost half a second to load. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Json } from "stockade-sdk";
import { AGENT } from "./modules.ts";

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
  #colors: Json = palette(true);

  readonly bold = style(1, 22);
  readonly italic = style(3, 23);
  readonly underline = style(4, 24);
  readonly inverse = style(7, 27);
  readonly strikethrough = style(9, 29);
  readonly fg = (color: string, text: string) => `${this.getFgAnsi(color)}${text}\x1b[39m`;
  readonly bg = (color: string, text: string) => `${this.getBgAnsi(color)}${text}\x1b[49m`;
  readonly getFgAnsi = (color: string) => this.#code(3, color);
  readonly getBgAnsi = (color: string) => this.#code(4, color);
  readonly getColorMode = () => "truecolor";
  readonly getBashModeBorderColor = () => (text: string) => this.fg("bashMode", text);
  readonly getThinkingBorderColor = (level: string) => (text: string) =>
    this.fg(`thinking${level.charAt(0).toUpperCase()}${level.slice(1)}`, text);

  /** The colours that the host has no name for are those of Pi's dark or light theme. */
  adopt(name: string, dark: boolean, colors: Record<string, string> = {}): this {
    this.name = name;
    this.#colors = palette(dark);
    for (const each of SHARED) this.#colors[each] = colors[each] ?? this.#colors[each];
    return this;
  }

  #code(layer: number, color: string): string {
    const value = this.#colors[color];
    if (value === undefined) throw new Error(`Unknown theme color: ${color}`);
    if (typeof value === "number") return `\x1b[${layer}8;5;${value}m`;
    return value ? `\x1b[${layer}8;2;${Buffer.from(value.slice(1, 7), "hex").join(";")}m` : `\x1b[${layer}9m`;
  }
}

export const theme = new Theme();

// Where Pi's own components look for it.
for (const scope of ["@earendil-works", "@mariozechner"]) {
  Object.assign(globalThis, { [Symbol.for(`${scope}/pi-coding-agent:theme`)]: theme });
}
