import { useState } from "react";
import { LuPlus, LuTrash2 } from "react-icons/lu";
import { Slot } from "./components/index.tsx";
import { act, IconButton } from "./controls.tsx";
import { type Listed, useStore } from "./store.ts";

const SHOWN = 100;
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

function open(session: string): void {
  location.hash = "#chat";
  act("open_session", { session });
}

export function Sidebar() {
  const sessions = useStore((state) => state.sessions);
  const current = useStore((state) => state.session?.id);
  const [wanted, setWanted] = useState("");
  const found = sessions.filter((each) => each.name.toLowerCase().includes(wanted.toLowerCase()));
  return (
    <aside className="sidebar" aria-label="Sessions">
      <Slot placement="tasks-sidebar-header" />
      <div className="row">
        <Slot placement="tasks-sidebar-actions-left" />
        <button type="button" className="grow" onClick={() => open("")}>
          <LuPlus aria-hidden /> New session
        </button>
        <Slot placement="tasks-sidebar-actions-right" />
      </div>
      <input
        type="search"
        aria-label="Search sessions"
        placeholder="Search sessions"
        value={wanted}
        onChange={(event) => setWanted(event.target.value)}
      />
      <ul className="sessions">
        {found.slice(0, SHOWN).map((each) => (
          <Session key={each.id} session={each} current={each.id === current} />
        ))}
        {found.length > SHOWN && <li className="faint">Search to find {found.length - SHOWN} more.</li>}
      </ul>
      <Slot placement="tasks-sidebar-bottom" />
    </aside>
  );
}

function Session({ session, current }: { session: Listed; current: boolean }) {
  const [doomed, setDoomed] = useState(false);
  const name = session.name || "Untitled";
  const when = new Date(session.updated * 1000);
  const today = when.toDateString() === new Date().toDateString();
  return (
    <li className={current ? "current" : ""}>
      <button
        type="button"
        className="session"
        aria-current={current}
        title={name}
        onClick={() => open(session.id)}
      >
        <span className="clipped">{name}</span>
        <small className="faint">{(today ? clock : calendar).format(when)}</small>
      </button>
      {!current && (
        <IconButton
          icon={LuTrash2}
          label={`Delete ${name}`}
          aria-expanded={doomed}
          onClick={() => setDoomed(!doomed)}
        />
      )}
      {doomed && !current && (
        <div className="row">
          <button
            type="button"
            className="danger"
            onClick={() => act("delete_session", { session: session.id })}
          >
            Delete for good
          </button>
          <button type="button" onClick={() => setDoomed(false)}>
            Keep
          </button>
        </div>
      )}
      <Slot placement="task-sidebar-item-badges" session={session} />
    </li>
  );
}
