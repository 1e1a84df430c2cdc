/**
 * The host's own questions are in the browser's top layer, inside a frame round the whole window,
 * which nothing of an extension's can reach. An extension's dialog is a card in the page, under its name.
 */
import { type KeyboardEvent, useEffect, useLayoutEffect, useRef, useState } from "react";
import { LuShieldQuestion } from "react-icons/lu";
import { Code, Diff } from "./code.tsx";
import { request } from "./connection.ts";
import { Mark } from "./controls.tsx";
import { useKept } from "./kept.ts";
import { promptField, useKeyboard } from "./keyboard.ts";
import { type Question, useStore } from "./store.ts";
import "./question.css";

// A click that was already on its way to whatever the question covers must not answer it.
const SETTLING_MS = 500;
const HEADINGS: Record<string, string> = {
  approval: "Approval",
  grant: "Grant",
  host: "Network",
  trust: "Trust",
};
const NUMBERED = 9;
const PAGES: Record<string, number> = { PageUp: -200, PageDown: 200 };

export function Asked() {
  const question = useStore((state) => state.question);
  if (!question) return null;
  if (!question.extension) return <HostsOwn key={question.id} question={question} />;
  return (
    <section className="question foreign" aria-label={`A question from ${question.extension}`}>
      <header>
        <Mark extension={question.extension} /> This extension asks. It is not an approval.
      </header>
      <Form key={question.id} question={question} />
    </section>
  );
}

function HostsOwn({ question }: { question: Question }) {
  const dialog = useRef<HTMLDivElement>(null);
  const room = useRef<HTMLDivElement>(null);
  const [height, setHeight] = useState(0);
  // It is a popover, because a modal dialog would take the focus from whatever the user is writing.
  useLayoutEffect(() => {
    const [box, space] = [dialog.current, room.current] as [HTMLElement, HTMLElement];
    const dock = space.closest(".dock");
    const place = () => {
      setHeight(box.offsetHeight);
      const { bottom, left, right } = space.getBoundingClientRect();
      const slack = (innerWidth - box.offsetWidth) / 2;
      box.style.translate = `${Math.max(-slack, Math.min((left + right - innerWidth) / 2, slack))}px`;
      if (dock) box.style.setProperty("--below", `${innerHeight - bottom}px`);
    };
    const sizes = new ResizeObserver(place);
    box.showPopover();
    for (const each of [box, dock ?? space, document.body]) sizes.observe(each);
    return () => sizes.disconnect();
  }, []);
  const heading = HEADINGS[question.kind] ?? "Question";
  return (
    // This empty space keeps the end of the conversation in view above the dialog, and the prompt below it.
    <div ref={room} className="room" style={{ height }}>
      <div
        ref={dialog}
        role="dialog"
        popover="manual"
        className="question own"
        aria-label={heading}
        onWheel={(event) =>
          event.target === dialog.current &&
          document.querySelector(".conversation")?.scrollBy(0, event.deltaY)
        }
      >
        <header aria-live="assertive">
          <LuShieldQuestion aria-hidden /> stockade · {heading}
        </header>
        <Form question={question} />
      </div>
    </div>
  );
}

function Form({ question }: { question: Question }) {
  const { id, choices, kind } = question;
  const [text, setText] = useKept(`answer ${id}`, question.text);
  const [explaining, setExplaining] = useKept(`explaining ${id}`, -1);
  const [wanted, setWanted] = useState("");
  const [problem, setProblem] = useState("");
  const form = useRef<HTMLFormElement>(null);
  const [held, setHeld] = useKeyboard(question, form, back);
  const ready = useSettled() || held;
  // Until the question has the keyboard, Tab passes it by.
  const tabIndex = held ? 0 : -1;
  const end = useRef<HTMLDivElement>(null);
  // Padding could push the part of a command that matters out of sight.
  const [read, setRead] = useState(!question.subject || question.syntax === "diff");
  const writing = !choices.length || explaining >= 0;
  const notes = [...new Set(question.notes)];
  const long = choices.length > NUMBERED;

  useEffect(() => {
    const watcher = new IntersectionObserver(
      (seen) => seen.some((each) => each.isIntersecting) && setRead(true),
    );
    if (end.current) watcher.observe(end.current);
    return () => watcher.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (held) (form.current?.querySelector<HTMLElement>("input, textarea") ?? form.current)?.focus();
  }, [held, writing]);

  function answer(fields: { choice?: number; text?: string }) {
    request("answer", { question: id, ...fields }).then(
      () => {
        setText(() => question.text);
        setExplaining(() => -1);
      },
      (error) => setProblem(error.message),
    );
  }
  const usable = (index: number) => read || Boolean(choices[index]?.refuses);
  function choose(index: number) {
    if (!choices[index]?.takesText) return answer({ choice: index });
    setExplaining(() => index);
    setHeld(true);
  }
  function back() {
    if (explaining >= 0) setExplaining(() => -1);
    else answer({});
  }

  function onKeyDown(event: KeyboardEvent) {
    const { key, target } = event;
    const number = Number(key) - 1;
    const onButton = target instanceof HTMLButtonElement;
    if (event.nativeEvent.isComposing) return;
    if (target instanceof HTMLTextAreaElement) {
      if (key !== "Enter" || (kind === "editor" ? !(event.ctrlKey || event.metaKey) : event.shiftKey)) return;
      form.current?.requestSubmit();
    } else if ((held || target instanceof HTMLInputElement) && (key === "ArrowDown" || key === "ArrowUp")) {
      const buttons = [...(form.current?.querySelectorAll<HTMLElement>(".choices button:enabled") ?? [])];
      const at = buttons.indexOf(target as HTMLElement);
      setHeld(true);
      buttons.at(key === "ArrowDown" ? (at + 1) % buttons.length : Math.max(at, 0) - 1)?.focus();
    } else if (event.ctrlKey || event.metaKey || target instanceof HTMLInputElement) return;
    else if (key in PAGES) form.current?.querySelector(".subject")?.scrollBy(0, PAGES[key] ?? 0);
    else if (held && !writing && !long && choices[number]) {
      if (usable(number) && !event.repeat) choose(number);
    } else if (held && onButton && (key === "Enter" || key === " ")) return;
    else if (key !== "Enter") {
      // The browser types a character into whichever field has the focus after this event.
      if (key.length === 1) promptField()?.focus();
      if (key !== " " || promptField()) return;
    }
    event.preventDefault();
  }

  return (
    <form
      ref={form}
      tabIndex={-1}
      className={held ? "held" : ""}
      onKeyDown={onKeyDown}
      onBlur={({ currentTarget, relatedTarget }) => currentTarget.contains(relatedTarget) || setHeld(false)}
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
      <Notes notes={notes.filter(warns)} className="warning" />
      <Notes notes={notes.filter((note) => !warns(note))} className="" />
      {writing ? (
        <textarea
          aria-label={choices[explaining]?.label ?? question.title}
          placeholder={choices[explaining]?.label}
          tabIndex={tabIndex}
          rows={kind === "editor" ? 8 : 1}
          value={text}
          onChange={({ target }) => setText(() => target.value)}
        />
      ) : (
        long && (
          <input
            type="search"
            tabIndex={tabIndex}
            aria-label="Filter"
            placeholder="Filter"
            onChange={(event) => setWanted(event.target.value.toLowerCase())}
          />
        )
      )}
      <div className={`choices ${kind === "select" && !writing ? "listed" : ""}`}>
        {writing ? (
          <button type="submit" className="primary" tabIndex={tabIndex} disabled={!ready}>
            Send
          </button>
        ) : (
          choices.map(
            ({ label }, index) =>
              label.toLowerCase().includes(wanted) && (
                <button
                  type="button"
                  key={index}
                  tabIndex={tabIndex}
                  disabled={!ready || !usable(index)}
                  onClick={() => choose(index)}
                >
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
        {!held && (
          <small className="faint">
            <kbd>Shift+Tab</kbd> to answer with the keyboard
          </small>
        )}
        <button type="button" className="quiet" tabIndex={tabIndex} onClick={back}>
          <kbd aria-hidden>Esc</kbd>
          {explaining >= 0 ? "Back" : kind === "approval" ? "Refuse and stop" : "Dismiss"}
        </button>
      </div>
    </form>
  );
}

const warns = (note: string) => /^(Warning|Rewritten)/.test(note);

/** However many there are, they scroll in their own box, and leave room for the choices. */
function Notes({ notes, className }: { notes: string[]; className: string }) {
  if (!notes.length) return null;
  return (
    <div className={`notes ${className}`}>
      {notes.map((note) => (
        <p key={note} className="verbatim">
          {note}
        </p>
      ))}
    </div>
  );
}

/** True once the question has been in view for a moment. */
function useSettled(): boolean {
  const [views, setViews] = useState(0);
  const [settled, setSettled] = useState(-1);
  useEffect(() => {
    const count = () => setViews(views + 1);
    const timer = setTimeout(() => document.hidden || setSettled(views), SETTLING_MS);
    document.addEventListener("visibilitychange", count);
    return () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", count);
    };
  }, [views]);
  return settled === views;
}

/** What is merely invisible, such as a zero-width or no-break space, still changes what runs. */
function speltOut(text: string): string {
  return text.replace(/(?![\n\t ])[\p{C}\p{Z}]/gu, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}
