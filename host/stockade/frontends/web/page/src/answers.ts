import { useEffect, useState } from "react";
import { request } from "./connection.ts";

interface Answer<T> {
  result?: T;
  problem?: string;
}

/**
 * The latest answer to a request. It is made again when `fields` or `cue` change, and also every `everyMs`
 * while the page is in view.
 */
export function useAnswer<T>(
  name: string,
  { fields = {}, everyMs = 0, cue = "" }: { fields?: object; everyMs?: number; cue?: string | number },
): Answer<T> {
  const [latest, setLatest] = useState<Answer<T>>({});
  const given = JSON.stringify(fields);
  useEffect(() => {
    let wanted = true;
    (async () => {
      while (wanted) {
        try {
          if (!(everyMs && document.hidden)) {
            const result = await request<T>(name, JSON.parse(given));
            if (wanted) setLatest({ result });
          }
        } catch (error) {
          if (wanted) setLatest((old) => ({ ...old, problem: (error as Error).message }));
        }
        if (!everyMs) return;
        await new Promise((resolve) => setTimeout(resolve, everyMs));
      }
    })();
    return () => {
      wanted = false;
    };
  }, [name, given, everyMs, cue]);
  return latest;
}

/** Follows `value` once it has stopped changing, so that a search is not made for each key. */
export function useSettledText(value: string): string {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 150);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
