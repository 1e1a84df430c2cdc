import { useEffect, useState, useSyncExternalStore } from "react";
import { LuFence, LuMoon, LuPanelLeft, LuPanelRight, LuSun, LuX } from "react-icons/lu";
import { Audit } from "./audit.tsx";
import { Chat } from "./chat.tsx";
import { Layer, Slot } from "./components/index.tsx";
import { IconButton } from "./controls.tsx";
import { Details } from "./details.tsx";
import { Extensions } from "./extensions.tsx";
import { Asked } from "./question.tsx";
import { Sidebar } from "./sidebar.tsx";
import { setState, useStore } from "./store.ts";
import { switchTheme } from "./theme.ts";
import "./app.css";

const VIEWS = { "#chat": "Chat", "#extensions": "Extensions", "#audit": "Audit log" };

function onHashChange(listener: () => void) {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

export function App() {
  const view = useSyncExternalStore(onHashChange, () => (location.hash in VIEWS ? location.hash : "#chat"));
  const connection = useStore((state) => state.connection);
  const started = useStore((state) => Boolean(state.session));
  const folder = useStore((state) => state.session?.workspace ?? "");
  const asking = useStore((state) => Boolean(state.question));
  const dark = useStore((state) => state.theme === "dark");
  const [left, setLeft] = useState(innerWidth > 760);
  const [right, setRight] = useState(innerWidth > 1180);
  const project = folder.split(/[\\/]/).at(-1);
  useEffect(() => {
    document.title = `${asking ? "● " : ""}${project ? `${project} · ` : ""}stockade`;
  }, [asking, project]);

  if (connection === "refused") return <Refused />;
  return (
    <>
      <header className="header">
        <IconButton icon={LuPanelLeft} label="Sessions" aria-expanded={left} onClick={() => setLeft(!left)} />
        <strong className="brand">
          <LuFence aria-hidden /> stockade
        </strong>
        <span className="faint clipped project" title={folder}>
          {project}
        </span>
        <nav aria-label="Views">
          {Object.entries(VIEWS).map(([hash, name]) => (
            <a key={hash} href={hash} aria-current={hash === view ? "page" : undefined}>
              {name}
            </a>
          ))}
        </nav>
        <Slot placement="header-left" />
        <span className="spacer" />
        <Slot placement="header-right" />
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
          The connection to stockade is lost. Trying again…
        </p>
      )}
      <div className="columns">
        {left && started && <Sidebar />}
        <main>
          {!started ? (
            <Starting />
          ) : view === "#chat" ? (
            <Chat />
          ) : view === "#audit" ? (
            <Audit />
          ) : (
            <Extensions />
          )}
          {!(started && view === "#chat") && <Asked />}
        </main>
        {right && started && view === "#chat" && <Details />}
      </div>
      <Problem />
      <Layer />
    </>
  );
}

function Starting() {
  const last = useStore((state) => state.notices.findLast((each) => !each.extension)?.text);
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

function Problem() {
  const problem = useStore((state) => state.problem);
  if (!problem) return null;
  return (
    <div className="toast">
      <span className="verbatim" role="alert">
        {problem}
      </span>
      <IconButton icon={LuX} label="Close" onClick={() => setState({ problem: "" })} />
    </div>
  );
}
