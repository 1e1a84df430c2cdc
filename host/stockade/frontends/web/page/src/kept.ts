import { useState } from "react";

/** State that outlasts a reload. `key` must not change while the component is mounted. */
export function useKept<T>(key: string, initial: T): [T, (change: (old: T) => T) => void] {
  const [box] = useState<{ value: T }>(() => ({
    value: JSON.parse(localStorage.getItem(key) ?? "null") ?? initial,
  }));
  const [value, setValue] = useState(box.value);
  // It is stored at once, because a change may come after the component has gone.
  const change = (make: (old: T) => T) => {
    box.value = make(box.value);
    setValue(box.value);
    localStorage.removeItem(key);
    const text = JSON.stringify(box.value);
    try {
      if (text !== JSON.stringify(initial)) localStorage.setItem(key, text);
    } catch {
      // It is over the browser's quota, and so lasts as long as the page.
    }
  };
  return [value, change];
}
