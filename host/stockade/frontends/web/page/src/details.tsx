import { LuX } from "react-icons/lu";
import { Slot } from "./components/index.tsx";
import { act, count, dollars, Entry, IconButton } from "./controls.tsx";
import { Jobs } from "./jobs.tsx";
import { useStore } from "./store.ts";

export function Details() {
  const todos = useStore((state) => state.todos);
  const files = useStore((state) => state.files);
  const usage = useStore((state) => state.usage);
  return (
    <aside className="details" aria-label="Details">
      <section aria-label="Todos">
        <h2>
          Todos{" "}
          <span>
            {todos.length > 0 && `${todos.filter((each) => each.completed).length} of ${todos.length}`}
          </span>
        </h2>
        {todos.map(({ name, completed }, index) => (
          <label key={name} className="todo">
            <input
              type="checkbox"
              checked={completed}
              onChange={() => act("tick", { todo: index, completed: !completed })}
            />
            <span>{name}</span>
          </label>
        ))}
        {!todos.length && <p className="faint">The agent's plan appears here.</p>}
      </section>
      <section aria-label="Context files">
        <h2>Context files</h2>
        {files.map(({ path, readOnly, cutShort }) => (
          <div key={path} className="row">
            <code className="clipped grow" title={path}>
              {path}
            </code>
            {readOnly && <small className="faint">read-only</small>}
            {cutShort && (
              <span className="pill warning" title="It is too long, so the model gets only its start.">
                cut short
              </span>
            )}
            <IconButton icon={LuX} label={`Drop ${path}`} onClick={() => act("drop_file", { path })} />
          </div>
        ))}
        <Entry label="Add a file or folder" onEnter={(path) => act("add_file", { path })} />
      </section>
      <Jobs />
      <span className="spacer" />
      {usage && (
        <section aria-label="Usage">
          <h2>Usage</h2>
          <dl>
            <dt>Tokens in</dt>
            <dd>{count(usage.totalTokens - usage.output)}</dd>
            {usage.cacheRead > 0 && (
              <>
                <dt>Cached</dt>
                <dd>{count(usage.cacheRead)}</dd>
              </>
            )}
            <dt>Tokens out</dt>
            <dd>{count(usage.output)}</dd>
            <dt>Cost</dt>
            <dd>{usage.cost.total === null ? "–" : dollars(usage.cost.total)}</dd>
            <dt>Context</dt>
            <dd>
              {count(usage.context)}
              {usage.limit > 0 && ` of ${count(usage.limit)}`}
            </dd>
          </dl>
          {usage.limit > 0 && (
            <progress aria-label="Context in use" value={usage.context} max={usage.limit} />
          )}
          <Slot placement="task-usage-info-bottom" />
        </section>
      )}
    </aside>
  );
}
