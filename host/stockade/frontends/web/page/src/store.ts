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
  syntax?: string;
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
  /** Empty for a task that has no session. */
  id: string;
  task: string;
  state: "" | "working" | "needs an answer";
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
  /** What the user's last request did, if the host said. */
  told: string;
  /** Why the host could not start. */
  failure: string;
  /** The project's folder. Empty until the host has started. */
  project: string;
  /** How many of the commands that were entered in this tab have not yet ended. */
  commandsRunning: number;
  /** Null while the workbench that this tab shows is starting. */
  session: (Record<"id" | "workspace" | "task" | "model" | Choice, string> & { busy: boolean }) | null;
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
  files: { path: string; readOnly: boolean; cutShort: boolean }[];
  jobs: { number: number; command: string; running: boolean; note: string }[];
  ports: { port: number; url: string }[];
  surfaces: { extension: string; place: string; key: string; text: string }[];
}

let state: State = {
  connection: "connecting",
  theme: "light",
  problem: "",
  told: "",
  failure: "",
  project: "",
  session: null,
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
  jobs: [],
  ports: [],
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
