import { useEffect, useState, useSyncExternalStore } from "react";
import { LuFence, LuMoon, LuPanelLeft, LuPanelRight, LuSun, LuX } from "react-icons/lu";
import { Audit } from "./audit.tsx";
import { Changes } from "./changes.tsx";
import { Chat } from "./chat.tsx";
import { ClosedPanels, Panels, Slot } from "./components/index.tsx";
import { act, IconButton } from "./controls.tsx";
import { Details } from "./details.tsx";
import { Extensions } from "./extensions.tsx";
import { Models } from "./models.tsx";
import { Asked } from "./question.tsx";
import { Sidebar } from "./sidebar.tsx";
import { setState, useStore } from "./store.ts";
import { switchTheme } from "./theme.ts";
import "./app.css";

const VIEWS = {
  "#chat": { name: "Chat", View: Chat },
  "#changes": { name: "Changes", View: Changes },
  "#extensions": { name: "Extensions", View: Extensions },
  "#models": { name: "Models", View: Models },
  "#audit": { name: "Audit log", View: Audit },
};
const TOLD_MS = 12_000;
// At this width the columns at the sides are drawers, which cover the chat.
const narrow = matchMedia("(width <= 760px)");

const currentView = () => (location.hash in VIEWS ? location.hash : "#chat") as keyof typeof VIEWS;

function onHashChange(listener: () => void) {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

export function App() {
  const view = useSyncExternalStore(onHashChange, currentView);
  const connection = useStore((state) => state.connection);
  const session = useStore((state) => state.session?.id);
  const folder = useStore((state) => state.project);
  const asking = useStore(
    (state) => Boolean(state.question) || state.sessions.some((each) => each.state === "needs an answer"),
  );
  const dark = useStore((state) => state.theme === "dark");
  const [left, setLeft] = useState(!narrow.matches);
  const [right, setRight] = useState(innerWidth > 1180);
  const project = folder.split(/[\\/]/).at(-1);
  useEffect(() => {
    document.title = `${asking ? "● " : ""}${project ? `${project} · ` : ""}stockade`;
  }, [asking, project]);

  function closeDrawers() {
    if (!narrow.matches) return;
    setLeft(false);
    setRight(false);
  }
  const { View } = VIEWS[view];

  if (connection === "refused") return <Refused />;
  return (
    <>
      <header className="header">
        <IconButton
          icon={LuPanelLeft}
          label="Sessions"
          className={`icon ${asking && !left ? "waiting" : ""}`}
          aria-expanded={left}
          onClick={() => setLeft(!left)}
        />
        <strong className="brand">
          <LuFence aria-hidden /> stockade
        </strong>
        <span className="faint clipped project" title={folder}>
          {project}
        </span>
        <nav aria-label="Views">
          {Object.entries(VIEWS).map(([hash, { name }]) => (
            <a key={hash} href={hash} aria-current={hash === view ? "page" : undefined}>
              {name}
            </a>
          ))}
        </nav>
        <Slot placement="header-left" />
        <span className="spacer" />
        <Slot placement="header-right" />
        <ClosedPanels />
        <IconButton
          icon={dark ? LuSun : LuMoon}
          label={dark ? "Light theme" : "Dark theme"}
          onClick={switchTheme}
        />
        <IconButton
          icon={LuPanelRight}
          label="Details"
          aria-expanded={right}
          onClick={() => setRight(!right)}
        />
      </header>
      {connection === "lost" && (
        <p className="banner" role="status">
          The connection to stockade is lost. Trying again… If it has stopped, run <code>stockade web</code>.
        </p>
      )}
      <div className="columns">
        {left && folder && <Sidebar onChosen={() => narrow.matches && setLeft(false)} />}
        <main onPointerDown={closeDrawers}>
          {session ? <View key={view === "#changes" ? session : ""} /> : <Starting />}
          {!(session && view === "#chat") && <Asked />}
        </main>
        <div className="right" data-open={right}>
          <Panels />
          {right && session && view === "#chat" && <Details />}
        </div>
      </div>
      <Toast />
    </>
  );
}

function Starting() {
  const last = useStore((state) => state.notices.findLast((each) => !each.extension)?.text);
  const failure = useStore((state) => state.failure);
  if (failure) {
    return (
      <div className="centred">
        <h1>stockade could not start</h1>
        <p className="log error verbatim" role="alert">
          {failure}
        </p>
        <button type="button" className="primary" onClick={() => act("start_again")}>
          Try again
        </button>
      </div>
    );
  }
  return (
    <div className="centred" role="status">
      <h1>Starting…</h1>
      <p>{last}</p>
    </div>
  );
}

function Refused() {
  return (
    <main className="centred">
      <LuFence className="emblem" aria-hidden />
      <h1>This page needs its token</h1>
      <p>
        Open the whole address that <code>stockade web</code> printed. Each launch has a new one.
      </p>
    </main>
  );
}

/** A problem stays until it is closed. What a request did goes by itself. */
function Toast() {
  const problem = useStore((state) => state.problem);
  const told = useStore((state) => state.told);
  useEffect(() => {
    const timer = told ? setTimeout(() => setState({ told: "" }), TOLD_MS) : undefined;
    return () => clearTimeout(timer);
  }, [told]);
  if (!problem && !told) return null;
  return (
    <div className={`toast ${problem ? "problem" : ""}`}>
      <span className="verbatim" role="alert">
        {problem || told}
      </span>
      <IconButton icon={LuX} label="Close" onClick={() => setState({ problem: "", told: "" })} />
    </div>
  );
}
