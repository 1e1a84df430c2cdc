import { useEffect, useState } from "react";
import { request } from "./connection.ts";

/** The latest answer to a request that is repeated while the page is in view. */
export function usePolled<T>(name: string, everyMs: number): { result?: T; problem?: string } {
  const [latest, setLatest] = useState<{ result?: T; problem?: string }>({});
  useEffect(() => {
    let wanted = true;
    (async () => {
      while (wanted) {
        try {
          if (!document.hidden) setLatest({ result: await request<T>(name) });
        } catch (error) {
          setLatest((old) => ({ ...old, problem: (error as Error).message }));
        }
        await new Promise((resolve) => setTimeout(resolve, everyMs));
      }
    })();
    return () => {
      wanted = false;
    };
  }, [name, everyMs]);
  return latest;
}
