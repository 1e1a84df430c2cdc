/** The system's theme, until the user chooses the other. */
import { getState, setState } from "./store.ts";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function apply(): void {
  const chosen = localStorage.getItem("theme");
  const theme = (chosen ? chosen === "dark" : systemIsDark.matches) ? "dark" : "light";
  document.documentElement.dataset.theme = theme;
  setState({ theme });
}

export function followTheme(): void {
  systemIsDark.addEventListener("change", apply);
  apply();
}

export function switchTheme(): void {
  localStorage.setItem("theme", getState().theme === "dark" ? "light" : "dark");
  apply();
}
