/** What commands have left running in the sandbox, and the ports that they listen on. */
import { LuExternalLink, LuSquare, LuX } from "react-icons/lu";
import { useAnswer } from "./answers.ts";
import { Code } from "./code.tsx";
import { act, Fold, IconButton } from "./controls.tsx";
import { useStore } from "./store.ts";

export function Jobs() {
  const jobs = useStore((state) => state.jobs);
  const ports = useStore((state) => state.ports);
  if (!jobs.length && !ports.length) return null;
  return (
    <section aria-label="Background jobs">
      <h2>Background jobs</h2>
      {ports.map(({ port, url }) => (
        <div key={port} className="row">
          {url ? (
            <>
              <a className="grow" href={url} target="_blank" rel="noopener noreferrer">
                {url} <LuExternalLink aria-hidden />
              </a>
              <IconButton
                icon={LuX}
                label={`Close port ${port}`}
                onClick={() => act("switch_port", { port, to: "close" })}
              />
            </>
          ) : (
            <button
              type="button"
              className="grow"
              title="A page that it serves runs outside the sandbox, and can send what it shows to any site."
              onClick={() => act("switch_port", { port, to: "open" })}
            >
              Open port {port}
            </button>
          )}
        </div>
      ))}
      {jobs.map(({ number, command, running, note }) => (
        <div key={number} className="row job">
          <Fold
            className="grow"
            open={false}
            summary={
              <code className="clipped" title={command}>
                {command}
              </code>
            }
          >
            {note && <p className="faint">{note}</p>}
            <Output job={number} running={running} />
          </Fold>
          {running ? (
            <IconButton
              icon={LuSquare}
              label={`Stop job ${number}`}
              onClick={() => act("stop_job", { job: number })}
            />
          ) : (
            <small className="faint">ended</small>
          )}
        </div>
      ))}
    </section>
  );
}

function Output({ job, running }: { job: number; running: boolean }) {
  const { result, problem } = useAnswer<string>("job_output", {
    fields: { job },
    everyMs: running ? 1000 : 0,
  });
  return (
    <div className="tail">
      <Code text={problem || result || "It has written nothing."} />
    </div>
  );
}
