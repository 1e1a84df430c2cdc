/** Values that outlast a reload. A tab reads each once, so that two tabs do not type over each other. */
import { useSyncExternalStore } from "react";

const values = new Map<string, unknown>();
const listeners = new Set<() => void>();

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function kept<T>(key: string, initial: T): T {
  if (!values.has(key)) values.set(key, JSON.parse(localStorage.getItem(key) ?? "null") ?? initial);
  return values.get(key) as T;
}

/** A value that is the same as `initial` is not stored. */
export function keep<T>(key: string, value: T, initial: T): void {
  values.set(key, value);
  localStorage.removeItem(key);
  const text = JSON.stringify(value);
  try {
    if (text !== JSON.stringify(initial)) localStorage.setItem(key, text);
  } catch {
    // It is over the browser's quota, and so lasts as long as the page.
  }
  for (const listener of listeners) listener();
}

export function useKept<T>(key: string, initial: T): [T, (change: (old: T) => T) => void] {
  const value = useSyncExternalStore(subscribe, () => kept(key, initial));
  return [value, (change) => keep(key, change(kept(key, initial)), initial)];
}

/** What follows `prefix` in each stored key that starts with it. */
export function useKeptUnder(prefix: string): string[] {
  const keys = () => Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  const found: string[] = JSON.parse(useSyncExternalStore(subscribe, () => JSON.stringify(keys().sort())));
  return found.map((key) => key.slice(prefix.length));
}
