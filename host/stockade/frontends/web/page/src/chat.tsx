import { useEffect, useRef, useState } from "react";
import { LuGitBranch, LuPencil, LuX } from "react-icons/lu";
import { Slot } from "./components/index.tsx";
import { Composer } from "./composer.tsx";
import { act, IconButton, Mark } from "./controls.tsx";
import { Conversation } from "./conversation.tsx";
import { Picker } from "./picker.tsx";
import { Asked } from "./question.tsx";
import { getState, useStore } from "./store.ts";
import "./chat.css";

export function Chat() {
  const id = useStore((state) => state.session?.id ?? "");
  const busy = useStore((state) => state.session?.busy);
  const asking = useStore((state) => Boolean(state.question));
  const queue = useStore((state) => state.queue);
  const task = useStore((state) => state.session?.task);
  useEffect(() => {
    addEventListener("keydown", stopOnEscape);
    return () => removeEventListener("keydown", stopOnEscape);
  }, []);
  return (
    <>
      <div className="row status-bar">
        <span className={`pill ${asking ? "warning" : busy ? "working" : ""}`} role="status">
          {asking ? "Waiting for you" : busy ? "Working" : "Ready"}
        </span>
        <Title key={id} session={id} />
        {task && (
          <a className="pill" href="#changes" title="Review this task, and merge, keep or discard it">
            <LuGitBranch aria-hidden /> {task}
          </a>
        )}
        <Slot placement="task-status-bar-left" />
        <span className="spacer" />
        <Slot placement="task-status-bar-right" />
        <Picker what="profile" />
        <Picker what="autonomy" />
      </div>
      <div className="row top-bar">
        <Slot placement="task-top-bar-left" />
        <span className="spacer" />
        <Slot placement="task-top-bar-right" />
      </div>
      <Conversation key={id} />
      <div className="dock">
        <div className="row actions">
          {!busy && <Slot placement="task-state-actions" />}
          <Slot placement="task-state-actions-all" />
        </div>
        <Asked />
        {queue.map((each) => (
          <div key={each.id} className="row queued">
            <small className="faint">{each.steers ? "Steering" : "Queued"}</small>
            <span className="clipped grow">{each.text}</span>
            <IconButton icon={LuX} label="Withdraw" onClick={() => act("withdraw", { prompt: each.id })} />
          </div>
        ))}
        <Surfaces place="above" />
        <Slot placement="task-input-above" />
        <Composer key={id} session={id} />
        <Surfaces place="below" />
        <Surfaces place="status" />
      </div>
    </>
  );
}

/** Wherever the focus is, unless a field, a menu or a question has a use for the key. */
function stopOnEscape({ key, defaultPrevented, isComposing, target }: KeyboardEvent) {
  const { session, question } = getState();
  const taken = defaultPrevented || isComposing || question || (target as Element).matches("input, select");
  if (key === "Escape" && session?.busy && !taken) act("interrupt");
}

function Title({ session }: { session: string }) {
  const name = useStore((state) => state.sessions.find((each) => each.id === session)?.name ?? "");
  const [editing, setEditing] = useState(false);
  const cancelled = useRef(false);
  if (editing) {
    return (
      <input
        aria-label="The session's name"
        className="grow"
        // biome-ignore lint/a11y/noAutofocus: the user has just asked to type here
        autoFocus
        defaultValue={name}
        onKeyDown={({ key, currentTarget, nativeEvent }) => {
          cancelled.current = key === "Escape";
          if (!nativeEvent.isComposing && (key === "Enter" || key === "Escape")) currentTarget.blur();
        }}
        onBlur={({ target: { value } }) => {
          if (!cancelled.current && value.trim() !== name) act("rename", { session, name: value.trim() });
          cancelled.current = false;
          setEditing(false);
        }}
      />
    );
  }
  return (
    <>
      <h1 className="clipped">{name || "Untitled"}</h1>
      <IconButton icon={LuPencil} label="Rename" onClick={() => setEditing(true)} />
    </>
  );
}

/** Extensions' status texts and widgets. */
function Surfaces({ place }: { place: string }) {
  const here = useStore((state) => state.surfaces).filter((each) => each.place === place);
  if (!here.length) return null;
  return (
    <div className={`surfaces ${place}`}>
      {here.map((each) => (
        <div key={`${each.extension} ${each.key}`}>
          <Mark extension={each.extension} />
          <span className="verbatim">{each.text}</span>
        </div>
      ))}
    </div>
  );
}
