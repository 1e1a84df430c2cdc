import { useState } from "react";
import { LuGitBranch, LuGitBranchPlus, LuPlus, LuTrash2 } from "react-icons/lu";
import { useAnswer, useSettledText } from "./answers.ts";
import { Slot } from "./components/index.tsx";
import { request } from "./connection.ts";
import { act, complain, Entry, IconButton } from "./controls.tsx";
import { draftOf, dropDraft, moveDraft, useSessionsWithDrafts } from "./drafts.ts";
import { type Listed, setState, useStore } from "./store.ts";

const SHOWN = 100;
const TONES = { working: "working", "needs an answer": "warning" };
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** `onChosen` is called when the user goes to a session, so that a drawer can close. */
export function Sidebar({ onChosen }: { onChosen(): void }) {
  const sessions = useStore((state) => state.sessions);
  const current = useStore((state) => state.session?.id);
  const [typed, setTyped] = useState("");
  const [naming, setNaming] = useState(false);
  const wanted = useSettledText(typed.trim());
  const { result: said = {} } = useAnswer<Record<string, string>>("search_sessions", { fields: { wanted } });
  const named = (each: Listed) => `${each.name} ${each.task}`.toLowerCase().includes(wanted.toLowerCase());
  const found = sessions.filter((each) => named(each) || said[each.id]);
  // A session in which nothing has been sent is not listed, but what was typed in it must stay in reach.
  const drafts = useSessionsWithDrafts().filter((id) => !sessions.some((each) => each.id === id));

  function go(opening: Promise<unknown>) {
    location.hash = "#chat";
    setState({ problem: "", told: "" });
    onChosen();
    opening.catch(complain);
  }
  const open = (session: string) => request<string>("open_session", { session });
  const openTask = (name: string) => go(request("open_task", { name: name.replace(/\s+/g, "-") }));
  const openDraft = (id: string) => go(open(id).catch(async () => moveDraft(id, await open(""))));

  return (
    <aside className="sidebar" aria-label="Sessions">
      <Slot placement="tasks-sidebar-header" />
      <div className="row">
        <Slot placement="tasks-sidebar-actions-left" />
        <button type="button" className="grow" onClick={() => go(open(""))}>
          <LuPlus aria-hidden /> New session
        </button>
        <Slot placement="tasks-sidebar-actions-right" />
      </div>
      {naming ? (
        <>
          <Entry
            label="The task's name"
            autoFocus
            onBlur={() => setNaming(false)}
            onEnter={(name) => {
              setNaming(false);
              openTask(name);
            }}
          />
          <small className="faint">It works on a copy of your last commit, until you merge it.</small>
        </>
      ) : (
        <button type="button" onClick={() => setNaming(true)}>
          <LuGitBranchPlus aria-hidden /> New task in a worktree
        </button>
      )}
      <input
        type="search"
        aria-label="Search sessions"
        placeholder="Search sessions"
        value={typed}
        onChange={(event) => setTyped(event.target.value)}
      />
      <ul className="sessions">
        {drafts.map((id) => (
          <li key={id}>
            <button type="button" className="session" onClick={() => openDraft(id)}>
              <span className="clipped">{draftOf(id)}</span>
              <small className="faint">Draft</small>
            </button>
            <IconButton icon={LuTrash2} label="Delete this draft" onClick={() => dropDraft(id)} />
          </li>
        ))}
        {found.slice(0, SHOWN).map((each) => (
          <Session
            key={each.id || each.task}
            session={each}
            current={each.id === current}
            match={named(each) ? "" : (said[each.id] ?? "")}
            open={() => (each.id ? go(open(each.id)) : openTask(each.task))}
          />
        ))}
        {found.length > SHOWN && <li className="faint">Search to find {found.length - SHOWN} more.</li>}
        {wanted && !found.length && <li className="faint">No session mentions that.</li>}
      </ul>
      <Slot placement="tasks-sidebar-bottom" />
    </aside>
  );
}

function Session(props: { session: Listed; current: boolean; match: string; open(): void }) {
  const { session, current, match, open } = props;
  const [doomed, setDoomed] = useState(false);
  const name = session.name || session.task || "Untitled";
  const when = new Date(session.updated * 1000);
  const today = when.toDateString() === new Date().toDateString();
  async function remove() {
    setDoomed(false);
    if (await act("delete_session", { session: session.id })) dropDraft(session.id);
  }
  return (
    <li className={current ? "current" : ""}>
      <button type="button" className="session" aria-current={current} title={name} onClick={open}>
        <span className="clipped">{name}</span>
        {match && <small className="match">{match}</small>}
        <small className="row faint">
          {session.state ? (
            <span className={`pill ${TONES[session.state]}`}>{session.state}</span>
          ) : (
            <span>{session.id ? (today ? clock : calendar).format(when) : "Kept"}</span>
          )}
          {session.task && (
            <span className="clipped">
              <LuGitBranch role="img" aria-label="In the task" /> {session.task}
            </span>
          )}
        </small>
      </button>
      {session.id && (
        <>
          <IconButton
            icon={LuTrash2}
            label={`Delete ${name}`}
            aria-expanded={doomed}
            onClick={() => setDoomed(true)}
          />
          {doomed && (
            <div className="row">
              <button type="button" className="danger" onClick={remove}>
                Delete for good
              </button>
              <button type="button" onClick={() => setDoomed(false)}>
                Keep
              </button>
            </div>
          )}
          <Slot placement="task-sidebar-item-badges" session={session} />
        </>
      )}
    </li>
  );
}
