import { type KeyboardEvent, memo, useState } from "react";
import { LuCheck, LuCircleDashed, LuCopy, LuEllipsis, LuGitBranch, LuX } from "react-icons/lu";
import { Code, Diff, Tally } from "./code.tsx";
import { Slot } from "./components/index.tsx";
import { act, complain, count, dollars, Fold, IconButton, Mark } from "./controls.tsx";
import { Markdown } from "./markdown.tsx";
import { type Item, useStore } from "./store.ts";
import "./message.css";

const OPEN_DIFF_LINES = 80;

export const Message = memo(({ item }: { item: Item }) => (
  <article className="message" data-type={item.type}>
    <Slot placement="task-message-above" message={item} />
    <Slot placement="task-message" message={item}>
      <Body item={item} />
    </Slot>
    <Bar item={item} />
    <Slot placement="task-message-below" message={item} />
  </article>
));

export function Body({ item }: { item: Item }) {
  switch (item.type) {
    case "user":
      return (
        <div className="prompt verbatim">
          {item.text}
          <Images item={item} />
        </div>
      );
    case "response":
      return (
        <div className="response">
          {item.reasoning && (
            <Fold className="reasoning" open={!item.text && !item.created} summary="Thinking">
              <Markdown text={item.reasoning} />
            </Fold>
          )}
          <Markdown text={item.text} />
          {item.error && <div className="log error verbatim">{item.error}</div>}
        </div>
      );
    case "tool":
      return <Tool item={item} />;
    case "shell": {
      const summary = (
        <>
          <code className="clipped grow">$ {item.command}</code>
          <span className="pill warning">unconfined</span>
        </>
      );
      return (
        <Fold className="card" open summary={summary}>
          <Code text={item.text} />
        </Fold>
      );
    }
    case "log":
      if (item.syntax === "diff" && !item.extension)
        return (
          <div className="card">
            <Diff text={item.text} />
          </div>
        );
      return (
        <div className={`log ${item.extension ? "foreign" : ""} ${item.level ?? ""}`}>
          {item.extension && <Mark extension={item.extension} />}
          <div className={`verbatim ${/ {3}/.test(item.text) ? "aligned" : ""}`}>
            {item.extension ? item.text : withLinks(item.text)}
            <Images item={item} />
          </div>
        </div>
      );
  }
}

/** In the host's own notices, such as where to sign in. Each link shows its whole address. */
function withLinks(text: string) {
  return text.split(/(https?:\/\/[^\s"'`<>]*[^\s"'`<>.,;:)])/).map((part, index) =>
    index % 2 ? (
      <a key={index} href={part} target="_blank" rel="noopener noreferrer">
        {part}
      </a>
    ) : (
      part
    ),
  );
}

function Tool({ item }: { item: Item }) {
  const output = useStore(({ live }) => (Object.hasOwn(live.output, item.id) ? live.output[item.id] : ""));
  const lines = item.diff?.split("\n") ?? [];
  const [Icon, outcome] = item.failed
    ? [LuX, "failed"]
    : item.finished
      ? [LuCheck, "done"]
      : [LuCircleDashed, "pending"];
  const summary = (
    <>
      <strong>{item.name}</strong>
      <code className="clipped grow">{item.gist}</code>
      {item.diff && <Tally text={item.diff} />}
      <Icon className={outcome} role="img" aria-label={outcome} />
    </>
  );
  const open = Boolean(output || item.failed || (item.diff && lines.length <= OPEN_DIFF_LINES));
  const text = item.finished ? item.text : output;
  return (
    <Fold className="card" open={open} summary={summary}>
      {item.diff ? <Diff text={item.diff} path={item.gist} /> : <Arguments item={item} />}
      {text && <Code text={text} />}
      <Images item={item} />
    </Fold>
  );
}

function Arguments({ item: { args, gist, name } }: { item: Item }) {
  const [only, ...others] = Object.values(args ?? {});
  if (typeof only !== "string" || others.length)
    return <Code text={JSON.stringify(args, null, 2)} language="json" />;
  const inSummary = only === gist && only.length < 40;
  return !inSummary && <Code text={only} language={name === "bash" ? "bash" : ""} />;
}

function Images({ item }: { item: Item }) {
  return [...new Set(item.images)].map((source) => <img key={source} src={source} alt="Attached" />);
}

function Bar({ item }: { item: Item }) {
  const [open, setOpen] = useState(false);
  const { usage } = item;
  const facts = [
    item.model,
    usage?.totalTokens && `${count(usage.totalTokens - usage.output)} in, ${count(usage.output)} out`,
    usage?.cost.total && dollars(usage.cost.total),
  ];
  function closeOnEscape(event: KeyboardEvent) {
    if (event.key !== "Escape" || !open) return;
    event.preventDefault();
    setOpen(false);
  }
  const run = (work: () => Promise<unknown>) => () => {
    setOpen(false);
    work().catch(complain);
  };
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: Escape comes from the buttons inside
    <div onKeyDown={closeOnEscape}>
      <div className="row bar">
        <small className="faint clipped grow">{facts.filter(Boolean).join(" · ")}</small>
        <Slot placement="task-message-bar" message={item} />
        <IconButton icon={LuEllipsis} label="More" aria-expanded={open} onClick={() => setOpen(!open)} />
      </div>
      {open && (
        <div className="menu">
          <button type="button" onClick={run(() => navigator.clipboard.writeText(item.diff ?? item.text))}>
            <LuCopy aria-hidden /> Copy
          </button>
          {item.type !== "tool" && (
            <button type="button" onClick={run(() => act("fork", { entry: item.id }))}>
              <LuGitBranch aria-hidden /> Fork here
            </button>
          )}
          <Slot placement="task-message-bar-menu" message={item} />
        </div>
      )}
    </div>
  );
}
