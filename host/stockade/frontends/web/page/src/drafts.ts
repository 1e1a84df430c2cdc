/** What has been typed and attached in each session, and not yet sent. */
import { keep, kept, useKept, useKeptUnder } from "./kept.ts";
import { getState } from "./store.ts";

// Another project may be served on this port later, and must not show these.
const prefix = () => `draft ${getState().project} `;
const imagesKey = (session: string) => `images ${session}`;

export const useDraft = (session: string) => useKept(prefix() + session, "");
export const useDraftImages = (session: string) => useKept<string[]>(imagesKey(session), []);
export const useSessionsWithDrafts = (): string[] => useKeptUnder(prefix());
export const draftOf = (session: string): string => kept(prefix() + session, "");

export function dropDraft(session: string): void {
  keep(prefix() + session, "", "");
  keep(imagesKey(session), [], []);
}

export function moveDraft(from: string, to: string): void {
  keep(prefix() + to, draftOf(from), "");
  keep(imagesKey(to), kept(imagesKey(from), []), []);
  dropDraft(from);
}
