/** What the session or its task has changed, file by file, and the ways to take it back or merge it. */
import { useState } from "react";
import { LuFileDiff, LuGitMerge, LuRedo2, LuRefreshCw, LuUndo2 } from "react-icons/lu";
import { useAnswer } from "./answers.ts";
import { Diff, Tally } from "./code.tsx";
import { act, Confirmed, Fold, IconButton } from "./controls.tsx";
import { useStore } from "./store.ts";
import "./views.css";

interface Review {
  files: { path: string; diff: string }[];
  /** In a task: the commit that holds exactly these files, and the branch that it would go into. */
  commit?: string;
  branch?: string;
}

const OPEN_CHARACTERS = 20_000;
const OPEN_FILES = 30;

export function Changes() {
  const name = useStore((state) => state.session?.task ?? "");
  const busy = useStore((state) => Boolean(state.session?.busy));
  // A task's review runs git, so while it works only the user asks for a fresh one.
  const calls = useStore((state) => (name ? 0 : state.items.filter((each) => each.finished).length));
  const [round, setRound] = useState(0);
  const [acting, setActing] = useState(false);
  const { result, problem } = useAnswer<Review>("changes", { cue: `${round} ${busy} ${calls}` });
  const files = result?.files ?? [];

  async function perform(request: string, fields: object = {}) {
    setActing(true);
    const done = await act(request, fields);
    setActing(false);
    setRound((old) => old + 1);
    if (done && request === "finish_task") location.hash = "#chat";
  }
  const finish = (ending: string) => perform("finish_task", { name, ending, commit: result?.commit ?? "" });

  return (
    <div className="view">
      <div className="sheet wide">
        <div className="row wrapping">
          <h1>Changes</h1>
          {files.length > 0 && <Tally text={files.map((each) => each.diff).join("")} />}
          <IconButton icon={LuRefreshCw} label="Look again" onClick={() => setRound(round + 1)} />
          <span className="spacer" />
          <fieldset className="row wrapping" disabled={acting}>
            <button type="button" disabled={busy} onClick={() => perform("undo")}>
              <LuUndo2 aria-hidden /> Undo the last prompt
            </button>
            <button type="button" disabled={busy} onClick={() => perform("redo")}>
              <LuRedo2 aria-hidden /> Redo
            </button>
            {name && (
              <>
                <Confirmed label="Discard" sure="Discard the task" onSure={() => finish("discard")} />
                <button type="button" onClick={() => finish("keep")}>
                  Keep for later
                </button>
                <button
                  type="button"
                  className="primary"
                  disabled={busy || !files.length || Boolean(problem)}
                  onClick={() => finish("merge")}
                >
                  <LuGitMerge aria-hidden /> Merge{result?.branch && ` into ${result.branch}`}
                </button>
              </>
            )}
          </fieldset>
        </div>
        <p className="faint">
          {name
            ? `All that the task ${name} would bring into your branch, committed or not.`
            : "What this session's prompts did to your files. Undo leaves your own edits alone."}
          {busy && " The agent is still working."}
        </p>
        {problem && <p className="log error verbatim">{problem}</p>}
        {!result && !problem && <div className="pulse" aria-hidden />}
        {result && !files.length && (
          <div className="centred">
            <LuFileDiff className="emblem" aria-hidden />
            <h2>No file has been changed</h2>
          </div>
        )}
        {files.map(({ path, diff }, index) => (
          // A file whose kind has changed is listed twice.
          <section key={`${index} ${path}`} className="file" aria-label={path}>
            <Fold
              className="card"
              open={diff.length <= OPEN_CHARACTERS && index < OPEN_FILES}
              summary={
                <>
                  <code className="clipped grow">{path}</code>
                  <Tally text={diff} />
                </>
              }
            >
              <Diff text={withoutNames(diff)} path={path} />
            </Fold>
          </section>
        ))}
      </div>
    </div>
  );
}

/** The heading already names the file. What else precedes the first hunk, such as a new mode, stays. */
function withoutNames(diff: string): string {
  const start = diff.indexOf("\n@@ ") + 1 || diff.length;
  const head = diff.slice(0, start).split("\n");
  return head.filter((line) => !/^(diff --git|index|---|\+\+\+) /.test(line)).join("\n") + diff.slice(start);
}
