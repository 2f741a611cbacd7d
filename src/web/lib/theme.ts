// Light or dark: the system's choice, until the user makes one.
import { share } from "./shared.ts";

const KEY = "turnloom-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export const theme = share<"light" | "dark">("light");

function apply(): void {
  const isDark = (localStorage.getItem(KEY) ?? (systemIsDark.matches ? "dark" : "light")) === "dark";
  const chosen = isDark ? "dark" : "light";
  document.documentElement.dataset.theme = chosen;
  theme.set(chosen);
}

export function toggleTheme(): void {
  localStorage.setItem(KEY, theme.value === "dark" ? "light" : "dark");
  apply();
}

systemIsDark.addEventListener("change", apply);
apply();
