/** What the page knows: a copy of the host's state, which only the connection changes, and a little of its own. */
import { useSyncExternalStore } from "react";

export interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  totalTokens: number;
  cost: { total: number | null };
}

/** One row of the conversation. It is replaced and never edited. */
export interface Item {
  id: string;
  type: "user" | "response" | "tool" | "shell" | "log";
  text: string;
  created?: number;
  extension?: string;
  images?: string[];
  level?: "info" | "warning" | "error";
  reasoning?: string;
  error?: string;
  model?: string;
  usage?: Usage;
  command?: string;
  name?: string;
  args?: unknown;
  gist?: string;
  diff?: string;
  finished?: boolean;
  failed?: boolean;
}

export interface Question {
  id: string;
  kind: string;
  title: string;
  subject: string;
  syntax: string;
  notes: string[];
  choices: { label: string; takesText: boolean; refuses: boolean }[];
  text: string;
  extension: string;
}

export interface Model {
  id: string;
  name: string;
  provider: string;
  contextWindow: number | null;
  maxTokens: number | null;
  cost: { input: number | null; output: number | null };
}

export interface Listed {
  id: string;
  name: string;
  created: number;
  updated: number;
}

export type Choice = "mode" | "profile" | "thinking" | "autonomy";

export interface State {
  connection: "connecting" | "open" | "lost" | "refused";
  theme: "light" | "dark";
  /** Why the user's last request failed. */
  problem: string;
  /** How many of the commands that were entered in this tab have not yet ended. */
  commandsRunning: number;
  /** Missing until the host has started. */
  session?: { id: string; workspace: string; busy: boolean; model: string } & Record<Choice, string>;
  sessions: Listed[];
  choices?: Record<Choice, string[]>;
  models: Model[];
  usage?: Usage & { context: number; limit: number };
  items: Item[];
  notices: (Item & { after: number })[];
  live: { text: string; reasoning: string; output: Record<string, string>; shells: Record<string, string> };
  question: Question | null;
  queue: { id: string; text: string; steers: boolean }[];
  /** Whether the host has prompts to put back in the editor. */
  returned: boolean;
  todos: { name: string; completed: boolean }[];
  files: { path: string; readOnly: boolean }[];
  surfaces: { extension: string; place: string; key: string; text: string }[];
}

let state: State = {
  connection: "connecting",
  theme: "light",
  problem: "",
  commandsRunning: 0,
  returned: false,
  sessions: [],
  models: [],
  items: [],
  notices: [],
  live: { text: "", reasoning: "", output: {}, shells: {} },
  question: null,
  queue: [],
  todos: [],
  files: [],
  surfaces: [],
};
const listeners = new Set<() => void>();

export const getState = (): State => state;

export function setState(change: Partial<State>): void {
  state = { ...state, ...change };
  for (const listener of listeners) listener();
}

export function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** `select` must give the same object for the same state. */
export function useStore<T>(select: (state: State) => T): T {
  return useSyncExternalStore(subscribe, () => select(state));
}
