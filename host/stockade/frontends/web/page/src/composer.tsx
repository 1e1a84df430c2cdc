import { type KeyboardEvent, useEffect, useLayoutEffect, useRef, useState } from "react";
import { LuArrowUp, LuImagePlus, LuSquare } from "react-icons/lu";
import { Slot } from "./components/index.tsx";
import { request, Unanswered } from "./connection.ts";
import { act, complain, IconButton } from "./controls.tsx";
import { useDraft, useDraftImages } from "./drafts.ts";
import { Picker } from "./picker.tsx";
import { getState, setState, useStore } from "./store.ts";
import "./composer.css";

interface Completion {
  value: string;
  description: string;
}

export function Composer({ session }: { session: string }) {
  const [text, setText] = useDraft(session);
  const [images, setImages] = useDraftImages(session);
  const busy = useStore((state) => Boolean(state.session?.busy));
  const returned = useStore((state) => state.returned);
  const asking = useStore((state) => Boolean(state.question));
  const field = useRef<HTMLTextAreaElement>(null);
  const files = useRef<HTMLInputElement>(null);
  const menu = useCompletions(text);
  function restore(earlier: string, attached: string[]) {
    setText((draft) => [earlier, draft].filter(Boolean).join("\n\n"));
    setImages((added) => [...new Set([...attached, ...added])]);
  }

  // biome-ignore lint/correctness/useExhaustiveDependencies: `restore` holds only setters
  useEffect(() => {
    if (!returned) return;
    request<{ text: string; images: string[] }>("take_returned").then(
      (prompt) => restore(asPrompt(prompt.text), prompt.images),
      complain,
    );
  }, [returned]);
  useEffect(() => {
    if (!asking && document.activeElement === document.body) field.current?.focus();
  }, [asking]);
  useLayoutEffect(() => {
    const box = field.current as HTMLElement;
    box.style.height = "auto";
    if (box.scrollHeight) box.style.height = `${box.scrollHeight}px`;
  }, [text, asking]);

  function send(steer: boolean) {
    if (!text.trim() && !images.length) return;
    setText(() => "");
    setImages(() => []);
    setState({ problem: "", told: "" });
    field.current?.focus();
    const entered = request("enter", { text, images: images.map((each) => each.split(",")[1]), steer });
    if (text.startsWith("/")) countAsRunning(entered);
    entered.catch((error) => {
      complain(error);
      // The host has it, and may be running it.
      if (error instanceof Unanswered) return;
      restore(text, images);
    });
  }

  function attach(chosen: FileList | null) {
    for (const file of chosen ?? []) {
      const reader = new FileReader();
      reader.onload = () => setImages((old) => [...new Set([...old, reader.result as string])]);
      if (/^image\/(png|jpeg|gif|webp)$/.test(file.type)) reader.readAsDataURL(file);
      else
        complain(
          new Error(`${file.name} is not a PNG, JPEG, GIF or WebP. Add other files to the context files.`),
        );
    }
  }

  function onKeyDown(event: KeyboardEvent) {
    const { key, shiftKey } = event;
    const last = () => getState().items.findLast((each) => each.type === "user")?.text ?? "";
    const chosen = menu.items[menu.index]?.value;
    // Enter finishes a command's name, but takes an argument only when the user has moved to it.
    const takes =
      key === "Tab" || (key === "Enter" && chosen !== text && (menu.moved || !text.includes(" ")));
    if (event.nativeEvent.isComposing || shiftKey) return;
    if (chosen && (key === "ArrowDown" || key === "ArrowUp")) menu.move(key === "ArrowDown" ? 1 : -1);
    else if (chosen && takes) setText(() => `${chosen} `);
    else if (chosen && key === "Escape") menu.dismiss();
    else if (key === "Enter") send(busy && !event.altKey);
    else if (key === "Escape" && busy && getState().question?.extension !== "") act("interrupt");
    else if (key === "ArrowUp" && !text) setText(() => asPrompt(last()));
    else return;
    event.preventDefault();
  }

  return (
    <div className="composer">
      {menu.items.length > 0 && (
        <div className="completions" id="completions" role="listbox" aria-label="Completions">
          {menu.items.map((each, index) => (
            <button
              type="button"
              role="option"
              key={each.value}
              id={`completion-${index}`}
              tabIndex={-1}
              aria-selected={index === menu.index}
              ref={index === menu.index ? (row) => void row?.scrollIntoView({ block: "nearest" }) : undefined}
              onMouseDown={(event) => event.preventDefault()}
              onClick={() => setText(() => `${each.value} `)}
            >
              <code>{each.value}</code>
              <span className="faint clipped">{each.description}</span>
            </button>
          ))}
        </div>
      )}
      {images.length > 0 && (
        <div className="row attachments">
          {images.map((source) => (
            <button
              type="button"
              key={source}
              title="Remove"
              onClick={() => setImages((old) => old.filter((each) => each !== source))}
            >
              <img src={source} alt="Remove this attachment" />
            </button>
          ))}
        </div>
      )}
      <textarea
        ref={field}
        // biome-ignore lint/a11y/noAutofocus: typing here is what the page is for
        autoFocus
        rows={2}
        aria-label="Prompt"
        aria-controls="completions"
        aria-activedescendant={menu.items.length ? `completion-${menu.index}` : undefined}
        placeholder={
          busy
            ? "Enter steers the run, Alt+Enter queues, Esc stops"
            : "Ask for anything, or type / for a command"
        }
        value={text}
        onChange={({ target }) => setText(() => target.value)}
        onKeyDown={onKeyDown}
        onPaste={(event) => attach(event.clipboardData.files)}
        onDrop={(event) => {
          if (event.dataTransfer.files.length) event.preventDefault();
          attach(event.dataTransfer.files);
        }}
      />
      <div className="row toolbar">
        <input
          ref={files}
          type="file"
          accept="image/*"
          multiple
          hidden
          value=""
          onChange={(event) => attach(event.target.files)}
        />
        <IconButton icon={LuImagePlus} label="Attach an image" onClick={() => files.current?.click()} />
        <Picker what="model" />
        <Picker what="mode" />
        <Picker what="thinking" />
        <Slot placement="task-input-toolbar-left" />
        <span className="spacer" />
        <Slot placement="task-input-toolbar-right" />
        {text.startsWith("!") && <span className="pill warning">runs unconfined</span>}
        {busy && (
          <IconButton className="icon danger" icon={LuSquare} label="Stop" onClick={() => act("interrupt")} />
        )}
        <IconButton
          className="icon primary"
          icon={LuArrowUp}
          label={busy ? "Steer" : "Send"}
          disabled={!text.trim() && !images.length}
          onClick={() => send(busy)}
        />
      </div>
    </div>
  );
}

async function countAsRunning(command: Promise<unknown>) {
  setState({ commandsRunning: getState().commandsRunning + 1 });
  await Promise.allSettled([command]);
  setState({ commandsRunning: getState().commandsRunning - 1 });
}

/** A hook may have rewritten a prompt, and its text must not come back as a command. */
function asPrompt(text: string): string {
  return /^[!/]/.test(text) ? ` ${text}` : text;
}

function useCompletions(text: string) {
  const [found, setFound] = useState({ text: "", items: [] as Completion[], index: 0, moved: false });
  const wanted = /^\/.*$/.test(text);
  useEffect(() => {
    let current = wanted;
    const show = (items: Completion[]) => current && setFound({ text, items, index: 0, moved: false });
    if (wanted) request<Completion[]>("complete", { text }).then(show, () => show([]));
    return () => {
      current = false;
    };
  }, [text, wanted]);
  // Until the host answers, what still fits stays, so that the list neither flickers nor misleads.
  const fresh = found.text === text;
  const items = !wanted
    ? []
    : fresh
      ? found.items
      : found.items.filter((each) => each.value.startsWith(text));
  const index =
    fresh && found.moved
      ? found.index
      : Math.max(
          items.findIndex((each) => each.value === text),
          0,
        );
  return {
    items,
    index,
    moved: fresh && found.moved,
    move: (step: number) =>
      setFound({ text, items, index: (index + step + items.length) % items.length, moved: true }),
    dismiss: () => setFound({ ...found, items: [] }),
  };
}
