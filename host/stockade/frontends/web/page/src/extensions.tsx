import { useState } from "react";
import { useAnswer } from "./answers.ts";
import { Code } from "./code.tsx";
import { SettingsComponent } from "./components/index.tsx";
import { act, Confirmed, Entry } from "./controls.tsx";
import { useStore } from "./store.ts";
import "./views.css";

interface Capability {
  name: string;
  words: string;
  sensitive: boolean;
  denied?: boolean;
}

interface Setting {
  key: string;
  /** JSON. It is empty if the value is `hidden`, because it holds a secret. */
  text: string;
  hidden: boolean;
}

interface Extension {
  source: string;
  name: string;
  state: string;
  facts: string[];
  problem: string;
  installed?: boolean;
  holds: Capability[];
  lacks: Capability[];
  /** These two are missing unless it has been started. */
  settings?: Setting[];
  log?: string[];
}

const TONES: Record<string, string> = {
  running: "success",
  starting: "working",
  off: "error",
  "left out": "error",
};

export function Extensions() {
  const { result, problem } = useAnswer<{ cards: Extension[]; bundled: string[] }>("extensions", {
    everyMs: 700,
  });
  return (
    <div className="view">
      <div className="sheet">
        <h1>Extensions</h1>
        <p className="faint">Each runs in a sandbox of its own, and can do only what it holds.</p>
        <Add bundled={result?.bundled ?? []} />
        {problem && <p className="log error">{problem}</p>}
        {result?.cards.map((each) => (
          <Card key={each.source} {...each} />
        ))}
      </div>
    </div>
  );
}

function Add({ bundled }: { bundled: string[] }) {
  const [source, setSource] = useState("");
  const [since, setSince] = useState<number>();
  const notices = useStore((state) => state.notices);
  return (
    <form
      className="card padded"
      onSubmit={async (event) => {
        event.preventDefault();
        setSince(notices.length);
        if (await act("install_extension", { source })) setSource("");
        setSince(undefined);
      }}
    >
      <div className="row">
        <input
          className="grow"
          aria-label="Source"
          placeholder="A path, npm:name, pypi:name or git:URL"
          list="bundled"
          required
          spellCheck={false}
          value={source}
          onChange={({ target }) => setSource(target.value)}
        />
        <button type="submit" className="primary" disabled={since !== undefined}>
          Install
        </button>
      </div>
      <datalist id="bundled">
        {bundled.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <small className="faint">
        {since === undefined
          ? `Or one that comes with stockade: ${bundled.join(", ")}.`
          : (notices.slice(since).findLast((each) => !each.extension)?.text ?? "Installing…")}
      </small>
    </form>
  );
}

function Card({ source, name: extension, state, facts, problem, installed, ...more }: Extension) {
  const { holds, lacks, settings, log } = more;
  const [working, setWorking] = useState(false);
  const off = state === "disabled" || state === "not loaded";
  async function perform(name: string, fields: object) {
    setWorking(true);
    await act(name, fields);
    setWorking(false);
  }
  const button = (label: string, name: string, fields: object) => (
    <button type="button" onClick={() => perform(name, fields)}>
      {label}
    </button>
  );
  const needs = lacks.map((each) => each.name);
  return (
    <section className="card padded extension" aria-label={extension}>
      <fieldset className="row wrapping" disabled={working}>
        <h2>{extension}</h2>
        <span className={`pill ${TONES[state] ?? ""}`}>{state}</span>
        <span className="spacer" />
        {!log && needs.length > 0 && button("Grant and start", "grant", { extension, capabilities: needs })}
        {state === "left out" && button("Try again", "switch_extension", { source, on: true })}
        {log && !off && button("Restart", "restart_extension", { extension })}
        {button(off ? "Enable" : "Disable", "switch_extension", { source, on: off })}
        {installed && button("Update", "update_extension", { source })}
        {installed && (
          <Confirmed
            label="Remove"
            sure="Remove it and its grants"
            onSure={() => perform("remove_extension", { source })}
          />
        )}
      </fieldset>
      <small className="faint verbatim">{facts.join(" · ")}</small>
      {problem && <p className="log error verbatim">{problem}</p>}
      <ul className="listing">
        {holds.map((each) => (
          <Held key={each.name} extension={extension} {...each} />
        ))}
        {lacks.map((each) => (
          <Lacked key={each.name} extension={log && extension} {...each} />
        ))}
      </ul>
      {log && settings && (
        <>
          <Entry
            label="Grant another, such as net:api.example.com"
            onEnter={(name) => act("grant", { extension, capabilities: [name] })}
          />
          <SettingsComponent extension={extension} />
          <Settings extension={extension} settings={settings} />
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

function Held({ extension, name, words, sensitive }: Capability & { extension: string }) {
  const revoke = () => act("revoke", { extension, capability: name });
  return (
    <li>
      <code>{name}</code>
      <span className="grow">{words}</span>
      {sensitive && <span className="pill warning">sensitive</span>}
      {sensitive ? (
        <button type="button" aria-label={`Revoke ${name}`} onClick={revoke}>
          Revoke
        </button>
      ) : (
        // A basic capability needs no grant, so the only way to take it back is a denial that lasts.
        <Confirmed label="Revoke" about={`Revoke ${name}`} sure="Deny it until I grant it" onSure={revoke} />
      )}
    </li>
  );
}

/** With no `extension`, it cannot be granted by itself. */
function Lacked({ extension, name, words, sensitive, denied }: Capability & { extension?: string }) {
  return (
    <li className="lacking">
      <code>{name}</code>
      <span className="grow">{words}</span>
      {sensitive && <span className="pill warning">sensitive</span>}
      <span className={`pill ${denied ? "error" : ""}`}>{denied ? "denied for good" : "not held"}</span>
      {extension && (
        <button
          type="button"
          aria-label={`Grant ${name}`}
          onClick={() => act("grant", { extension, capabilities: [name] })}
        >
          Grant
        </button>
      )}
    </li>
  );
}

function Settings({ extension, settings }: { extension: string; settings: Setting[] }) {
  return (
    <details>
      <summary>Settings ({settings.length})</summary>
      {settings.map((each) => (
        <SettingRow key={`${each.key} ${each.text}`} extension={extension} setting={each} />
      ))}
      <SettingRow key={settings.length} extension={extension} />
      <small className="faint">A value is JSON, or else plain text. Saving restarts the extension.</small>
    </details>
  );
}

/** With no `setting`, it adds one. */
function SettingRow({ extension, setting }: { extension: string; setting?: Setting }) {
  const [key, setKey] = useState(setting?.key ?? "");
  const [text, setText] = useState(setting?.text ?? "");
  const save = (text: string | null) => act("configure_extension", { extension, key, text });
  return (
    <form
      className="row setting"
      aria-label={setting?.key ?? "A new setting"}
      onSubmit={(event) => {
        event.preventDefault();
        save(text);
      }}
    >
      {setting ? (
        <code>{key}</code>
      ) : (
        <input aria-label="Key" placeholder="Key" required onChange={({ target }) => setKey(target.value)} />
      )}
      <textarea
        className="grow"
        aria-label="Value"
        placeholder={setting?.hidden ? "Hidden, since it looks like a secret" : "Value"}
        rows={1}
        spellCheck={false}
        value={text}
        onChange={({ target }) => setText(target.value)}
      />
      <button type="submit" disabled={text === (setting?.text ?? "")}>
        {setting ? "Save" : "Add"}
      </button>
      {setting && <Confirmed label="Remove" sure="Remove it" onSure={() => save(null)} />}
    </form>
  );
}
