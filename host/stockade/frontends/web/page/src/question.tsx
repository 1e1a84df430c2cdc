/**
 * The host's own questions are modal, in the browser's top layer, inside a frame round the whole window,
 * which nothing of an extension's can reach. An extension's dialog is a card in the page, under its name.
 */
import { type KeyboardEvent, useEffect, useLayoutEffect, useRef, useState } from "react";
import { LuShieldQuestion } from "react-icons/lu";
import { Code, Diff } from "./code.tsx";
import { request } from "./connection.ts";
import { Mark } from "./controls.tsx";
import { useKept } from "./kept.ts";
import { type Question, useStore } from "./store.ts";
import "./question.css";

// A key or click that was meant for something else must not answer.
const QUIET_MS = 500;
const HEADINGS: Record<string, string> = {
  approval: "Approval",
  grant: "Grant",
  host: "Network",
  trust: "Trust",
};
const NUMBERED = 9;

export function Asked() {
  const question = useStore((state) => state.question);
  if (!question) return null;
  if (!question.extension) return <Modal key={question.id} question={question} />;
  return (
    <section className="question foreign" aria-label={`A question from ${question.extension}`}>
      <header>
        <Mark extension={question.extension} /> This extension asks. It is not an approval.
      </header>
      <Form key={question.id} question={question} />
    </section>
  );
}

function Modal({ question }: { question: Question }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [height, setHeight] = useState(0);
  useLayoutEffect(() => {
    const box = dialog.current as HTMLDialogElement;
    const sizes = new ResizeObserver(() => setHeight(box.offsetHeight));
    box.showModal();
    sizes.observe(box);
    return () => {
      sizes.disconnect();
      box.close();
    };
  }, []);
  const heading = HEADINGS[question.kind] ?? "Question";
  return (
    // It keeps the end of the conversation in view above the dialog.
    <div className="room" style={{ height }}>
      <dialog
        ref={dialog}
        className="question own"
        aria-label={heading}
        onClose={({ currentTarget: box }) => box.isConnected && !box.open && box.showModal()}
        onWheel={(event) =>
          event.target === dialog.current &&
          document.querySelector(".conversation")?.scrollBy(0, event.deltaY)
        }
      >
        <header>
          <LuShieldQuestion aria-hidden /> stockade · {heading}
        </header>
        <Form question={question} />
      </dialog>
    </div>
  );
}

function Form({ question }: { question: Question }) {
  const { id, choices, kind } = question;
  const [text, setText] = useKept(`answer ${id}`, question.text);
  const [explaining, setExplaining] = useKept(`explaining ${id}`, -1);
  const [wanted, setWanted] = useState("");
  const [problem, setProblem] = useState("");
  const [ready, disturb] = useQuiet();
  const form = useRef<HTMLFormElement>(null);
  const end = useRef<HTMLDivElement>(null);
  // Padding could push the part of a command that matters out of sight.
  const [read, setRead] = useState(!question.subject || question.syntax === "diff");
  const writing = !choices.length || explaining >= 0;
  const long = choices.length > NUMBERED;

  useEffect(() => {
    const watcher = new IntersectionObserver(
      (seen) => seen.some((each) => each.isIntersecting) && setRead(true),
    );
    if (end.current) watcher.observe(end.current);
    return () => watcher.disconnect();
  }, []);
  useEffect(() => {
    const typing = document.activeElement?.matches("input, textarea:not(:placeholder-shown)");
    if (!(question.extension && typing))
      (form.current?.querySelector<HTMLElement>("input, textarea") ?? form.current)?.focus();
  }, [writing, question.extension]);

  function answer(fields: { choice?: number; text?: string }) {
    request("answer", { question: id, ...fields }).then(
      () => {
        setText(() => question.text);
        setExplaining(() => -1);
      },
      (error) => setProblem(error.message),
    );
  }
  const usable = (index: number) => ready && (read || Boolean(choices[index]?.refuses));
  const choose = (index: number) =>
    choices[index]?.takesText ? setExplaining(() => index) : answer({ choice: index });
  const back = () => (explaining >= 0 ? setExplaining(() => -1) : answer({}));

  function onKeyDown(event: KeyboardEvent) {
    const { key } = event;
    const number = Number(key) - 1;
    if (event.nativeEvent.isComposing) return;
    if (key === "Escape") back();
    else if (writing) {
      if (key !== "Enter" || event.target instanceof HTMLButtonElement) return;
      if (kind === "editor" ? !(event.ctrlKey || event.metaKey) : event.shiftKey) return;
      if (ready) form.current?.requestSubmit();
    } else if (key === "ArrowDown" || key === "ArrowUp") {
      const buttons = [...(form.current?.querySelectorAll<HTMLElement>(".choices button:enabled") ?? [])];
      const at = buttons.indexOf(event.target as HTMLElement);
      buttons.at(key === "ArrowDown" ? (at + 1) % buttons.length : Math.max(at, 0) - 1)?.focus();
    } else if (event.ctrlKey || event.metaKey || event.altKey || long) return;
    else if (choices[number] && usable(number) && !event.repeat) choose(number);
    else {
      if (key.length === 1 && event.target === form.current) disturb();
      return;
    }
    event.preventDefault();
  }

  return (
    <form
      ref={form}
      tabIndex={-1}
      onKeyDown={onKeyDown}
      onSubmit={(event) => {
        event.preventDefault();
        if (writing) answer(explaining >= 0 ? { choice: explaining, text } : { text });
      }}
    >
      <h2 className="verbatim">{question.title}</h2>
      {question.subject && (
        <div className="subject">
          {question.syntax === "diff" ? (
            <Diff text={speltOut(question.subject)} />
          ) : (
            <Code text={speltOut(question.subject)} language={question.syntax} />
          )}
          <div ref={end} className="end" />
        </div>
      )}
      {[...new Set(question.notes)].map((note) => (
        <p key={note} className={`verbatim note ${/^(Warning|Rewritten)/.test(note) ? "warning" : ""}`}>
          {note}
        </p>
      ))}
      {writing ? (
        <textarea
          aria-label={choices[explaining]?.label ?? question.title}
          placeholder={choices[explaining]?.label}
          rows={kind === "editor" ? 8 : 1}
          value={text}
          onChange={({ target }) => setText(() => target.value)}
        />
      ) : (
        long && (
          <input
            type="search"
            aria-label="Filter"
            placeholder="Filter"
            onChange={(event) => setWanted(event.target.value.toLowerCase())}
          />
        )
      )}
      <div className={`choices ${kind === "select" && !writing ? "listed" : ""}`}>
        {writing ? (
          <button type="submit" className="primary" disabled={!ready}>
            Send
          </button>
        ) : (
          choices.map(
            ({ label }, index) =>
              label.toLowerCase().includes(wanted) && (
                <button type="button" key={index} disabled={!usable(index)} onClick={() => choose(index)}>
                  {!long && <kbd aria-hidden>{index + 1}</kbd>}
                  {label}
                </button>
              ),
          )
        )}
      </div>
      <div className="row">
        <small className="grow failed" role="alert">
          {problem || (ready && !read && "Scroll to the end of it before you allow it.")}
        </small>
        <button type="button" className="quiet" onClick={back}>
          <kbd aria-hidden>Esc</kbd>
          {explaining >= 0 ? "Back" : kind === "approval" ? "Refuse and stop" : "Dismiss"}
        </button>
      </div>
    </form>
  );
}

/** True once the question has been in view, and the keyboard still, for a moment. */
function useQuiet(): [boolean, () => void] {
  const [disturbances, setDisturbances] = useState(0);
  const [settled, setSettled] = useState(-1);
  useEffect(() => {
    const disturb = () => setDisturbances((count) => count + 1);
    const timer = setTimeout(() => document.hidden || setSettled(disturbances), QUIET_MS);
    document.addEventListener("visibilitychange", disturb);
    return () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", disturb);
    };
  }, [disturbances]);
  return [settled === disturbances, () => setDisturbances((count) => count + 1)];
}

/** What is merely invisible, such as a zero-width or no-break space, still changes what runs. */
function speltOut(text: string): string {
  return text.replace(/(?![\n\t ])[\p{C}\p{Z}]/gu, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}
