import { useState } from "react";
import { LuPencil, LuX } from "react-icons/lu";
import { Slot } from "./components/index.tsx";
import { Composer } from "./composer.tsx";
import { act, Entry, IconButton, Mark } from "./controls.tsx";
import { Conversation } from "./conversation.tsx";
import { Picker } from "./picker.tsx";
import { Asked } from "./question.tsx";
import { useStore } from "./store.ts";
import "./chat.css";

export function Chat() {
  const id = useStore((state) => state.session?.id ?? "");
  const busy = useStore((state) => state.session?.busy);
  const asking = useStore((state) => Boolean(state.question));
  const queue = useStore((state) => state.queue);
  return (
    <>
      <div className="row status-bar">
        <span className={`pill ${asking ? "warning" : busy ? "working" : ""}`} role="status">
          {asking ? "Waiting for you" : busy ? "Working" : "Ready"}
        </span>
        <Title />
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

function Title() {
  const name = useStore((state) => state.sessions.find((each) => each.id === state.session?.id)?.name);
  const [editing, setEditing] = useState(false);
  const rename = (name: string) => {
    setEditing(false);
    act("rename", { name });
  };
  if (editing) {
    return (
      <Entry
        label="The session's name"
        autoFocus
        defaultValue={name}
        onEnter={rename}
        onBlur={() => setEditing(false)}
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
