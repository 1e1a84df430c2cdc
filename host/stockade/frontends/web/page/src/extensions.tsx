import { LuPuzzle } from "react-icons/lu";
import { Code } from "./code.tsx";
import { SettingsComponent } from "./components/index.tsx";
import { act, Entry } from "./controls.tsx";
import { usePolled } from "./polled.ts";
import "./views.css";

interface Capability {
  name: string;
  words: string;
  sensitive: boolean;
}

interface Extension {
  name: string;
  state: string;
  facts: string[];
  problem: string;
  holds: Capability[];
  lacks: Capability[];
  log: string[];
}

const TONES: Record<string, string> = { running: "success", starting: "working", idle: "", disabled: "" };

export function Extensions() {
  const { result, problem } = usePolled<Extension[]>("extensions", 700);
  return (
    <div className="view">
      <div className="sheet">
        <h1>Extensions</h1>
        <p className="faint">Each runs in a sandbox of its own, and can do only what it holds.</p>
        {problem && <p className="log error">{problem}</p>}
        {result?.length === 0 && (
          <div className="centred">
            <LuPuzzle className="emblem" aria-hidden />
            <h2>None is loaded</h2>
            <p>
              Start with <code>stockade web -e SOURCE</code>, or run <code>stockade ext install SOURCE</code>{" "}
              and type <code>/reload</code>.
            </p>
          </div>
        )}
        {result?.map((each) => (
          <Card key={each.name} {...each} />
        ))}
      </div>
    </div>
  );
}

function Card({ name: extension, state, facts, problem, holds, lacks, log }: Extension) {
  const loaded = state !== "left out";
  const button = (label: string, name: string, fields: object, about = label) => (
    <button type="button" aria-label={about} onClick={() => act(name, { extension, ...fields })}>
      {label}
    </button>
  );
  const row = ({ name, words, sensitive }: Capability, held: boolean) => (
    <li key={name} className={held ? "" : "lacking"}>
      <code>{name}</code>
      <span className="grow">{words}</span>
      {sensitive && <span className="pill warning">sensitive</span>}
      {!held && <span className="pill">not held</span>}
      {held && button("Revoke", "revoke", { capability: name }, `Revoke ${name}`)}
      {!held && loaded && button("Grant", "grant", { capabilities: [name] }, `Grant ${name}`)}
    </li>
  );
  return (
    <section className="card extension" aria-label={extension}>
      <div className="row">
        <h2>{extension}</h2>
        <span className={`pill ${TONES[state] ?? "error"}`}>{state}</span>
        <span className="spacer" />
        {!loaded &&
          lacks.length > 0 &&
          button("Grant and start", "grant", { capabilities: lacks.map((each) => each.name) })}
        {loaded && state !== "disabled" && button("Restart", "switch_extension", { to: "restart" })}
        {loaded && state !== "disabled" && button("Disable", "switch_extension", { to: "disable" })}
        {state === "disabled" && button("Enable", "switch_extension", { to: "enable" })}
      </div>
      <small className="faint verbatim">{facts.join(" · ")}</small>
      {problem && <p className="log error verbatim">{problem}</p>}
      <ul className="capabilities">
        {holds.map((each) => row(each, true))}
        {lacks.map((each) => row(each, false))}
      </ul>
      {loaded && (
        <>
          <Entry
            label="Grant another, such as net:api.example.com"
            onEnter={(name) => act("grant", { extension, capabilities: [name] })}
          />
          <SettingsComponent extension={extension} />
          <details>
            <summary>Log ({log.length})</summary>
            <div className="tail">
              <Code text={log.join("\n") || "It has written nothing."} />
            </div>
          </details>
        </>
      )}
    </section>
  );
}
