/** Tailwind, compiled here for the classes that turn up, with AiderDesk's names for the theme's colours. */
import { compile } from "tailwindcss";
import preflight from "tailwindcss/preflight.css";
import defaults from "tailwindcss/theme.css";
import theme from "../theme.css";
import own from "./frame.css";

const mix = (name: string, percent: number) => `color-mix(in srgb, var(--${name}) ${percent}%, transparent)`;
const shades = (token: string, name: string) => ({
  [`var(--${name})`]: ["", "-light", "-lighter", "-lightest", "-dark"].map((each) => token + each).join(" "),
  [mix(name, 12)]: `${token}-subtle`,
  [mix(name, 20)]: `${token}-muted ${token}-light-muted`,
  [mix(name, 30)]: `${token}-emphasis ${token}-light-emphasis`,
  [mix(name, 50)]: `${token}-strong`,
});
const AGENT = "auto-approve aider-tools power-tools todo-tools tasks-tools memory-tools skills-tools";

const TOKENS: Record<string, string>[] = [
  {
    "var(--page)": "bg-primary input-bg button-primary-text button-secondary-text button-danger-text",
    "var(--panel)": "bg-primary-light bg-primary-light-strong bg-secondary bg-code-block",
    "var(--raised)": "bg-secondary-light bg-secondary-light-strongest",
    "var(--hover)": "bg-tertiary bg-tertiary-emphasis bg-tertiary-strong bg-fourth-muted",
    "var(--border)": "bg-fourth bg-fourth-emphasis border-dark border-dark-light border-dark-light-strong",
    "var(--border-strong)": "bg-fifth border-light input-border",
    "var(--accent-soft)": "bg-selection",
    "var(--error-soft)": "bg-diff-viewer-old-primary bg-diff-viewer-old-secondary",
    "var(--success-soft)": "bg-diff-viewer-new-primary bg-diff-viewer-new-secondary",
    "var(--text)": "text-primary input-text",
    "var(--text-soft)": "text-secondary text-tertiary",
    "var(--text-faint)": "text-muted text-muted-light text-muted-dark text-dark",
    "var(--accent)": "accent-primary accent-secondary accent-light border-accent",
    "var(--error)": "text-error",
    "var(--warning)": "warning-text",
    "var(--info)": `${AGENT} context-files subagents-tools repo-map`.replace(/\S+/g, "agent-$&"),
  },
  { "var(--border)": "border-default border-default-dark" },
  ...["success", "warning", "error", "info"].map((name) => shades(name, name)),
  shades("button-primary", "accent"),
  shades("button-secondary", "info"),
  shades("button-danger", "error"),
];

const colours = TOKENS.flatMap(Object.entries).flatMap(([value, names]) =>
  names.split(" ").map((name: string) => `--color-${name}: ${value};`),
);
const sheet = document.head.appendChild(document.createElement("style"));
const seen = new Set<string>();
let build: ((classes: string[]) => string) | undefined;

export async function prepareStyles(): Promise<void> {
  const fixed = `@layer theme, base, components, utilities; ${theme} @layer components { ${own} }`;
  document.head.prepend(Object.assign(document.createElement("style"), { textContent: fixed }));
  const compiler = await compile(`
    @layer theme { ${defaults} }
    @layer base { ${preflight} }
    @layer utilities { @tailwind utilities; }
    @custom-variant dark (&:where([data-theme="dark"] *));
    @theme static { ${colours.join("")} }
    @theme {
      --font-sans: var(--font); --font-mono: var(--mono);
      --text-2xs: 0.7rem; --text-3xs: 0.65rem; --text-4xs: 0.6rem;
      --shadow-subtle: 0 3px 6px #0002; --shadow-medium: 0 8px 16px #0002;
    }`);
  build = compiler.build;
  sheet.textContent = build([]);
}

/** Whether any class was new. */
export function styleWithin(root: Element): boolean {
  const before = seen.size;
  for (const element of [root, ...root.querySelectorAll("[class]")])
    for (const name of element.classList) seen.add(name);
  if (seen.size === before || !build) return false;
  sheet.textContent = build([...seen].slice(before));
  return true;
}
