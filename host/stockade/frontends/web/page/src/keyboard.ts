/**
 * Decides when a question has the keyboard.
 *
 * A question can appear in the middle of a sentence, so it leaves the focus where it is. Its keys work only
 * after the user presses Shift+Tab, which is no part of typing, and they stop working when the focus leaves.
 */
import { type RefObject, useEffect, useState } from "react";
import { getState, type Question } from "./store.ts";

const DIALOGS = ["select", "input", "editor"];

export function promptField(): HTMLTextAreaElement | null {
  return document.querySelector(".composer textarea");
}

/** Whether this is a dialog that the user's own command opened, and the user has written nothing since. */
function expected(question: Question): boolean {
  const allowsSomething = !question.extension && !DIALOGS.includes(question.kind);
  const writing = document.activeElement?.matches("input, textarea:not(:placeholder-shown)");
  return !allowsSomething && !writing && getState().commandsRunning > 0;
}

export function useKeyboard(
  question: Question,
  form: RefObject<HTMLFormElement | null>,
  dismiss: () => void,
): [boolean, (held: boolean) => void] {
  const [held, setHeld] = useState(() => expected(question));
  // A frame is hidden while the host asks, so whoever was typing in one goes on in the prompt.
  useEffect(() => {
    if (!question.extension && document.activeElement?.matches("body, .component-frame"))
      promptField()?.focus();
  }, [question.extension]);
  useEffect(() => {
    function onKeyDown(event: KeyboardEvent) {
      const target = event.target as HTMLElement;
      // In any other field of the page, these keys keep their usual meaning.
      const elsewhere =
        target.matches("input, textarea, select") &&
        target !== promptField() &&
        !form.current?.contains(target);
      if (event.defaultPrevented || event.isComposing || elsewhere) return;
      if (event.key === "Tab" && event.shiftKey && !held) setHeld(true);
      else if (event.key === "Escape") dismiss();
      else return;
      event.preventDefault();
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  });
  return [held, setHeld];
}
