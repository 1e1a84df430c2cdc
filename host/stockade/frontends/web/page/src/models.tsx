/** Sets up a model provider, a server of the user's own, or a secret for an extension. */
import { type ComponentProps, type ReactNode, useState } from "react";
import { useAnswer } from "./answers.ts";
import { act, Confirmed } from "./controls.tsx";
import "./views.css";

interface Setup {
  providers: string[];
  signIns: { id: string; label: string }[];
  signedIn: { id: string; label: string }[];
  servers: { id: string; name: string; address: string }[];
  keys: { name: string; place: string; stored: boolean }[];
}

// A browser must neither offer to remember a key nor fill one in.
const SECRET = { type: "password", autoComplete: "off" };

export function Models() {
  const { result, problem } = useAnswer<Setup>("model_setup", { everyMs: 1000 });
  return (
    <div className="view">
      <div className="sheet">
        <h1>Models</h1>
        <p className="faint">No extension or tool can read a key. Choose the model below the prompt.</p>
        {problem && <p className="log error">{problem}</p>}
        <ModelForms />
        <section className="card padded" aria-label="Keys and secrets">
          <h2>Keys and secrets</h2>
          <ul className="listing">
            {result?.keys.map(({ name, place, stored }) => (
              <li key={`${name} ${place}`}>
                <code>{name}</code>
                <span className="grow">in {place}</span>
                {stored && (
                  <Confirmed
                    label="Remove"
                    about={`Remove ${name}`}
                    sure="Remove for good"
                    onSure={() => act("remove_secret", { name })}
                  />
                )}
              </li>
            ))}
            {result?.signedIn.map(({ id, label }) => (
              <li key={id}>
                <span className="grow">{label}</span>
                <button type="button" onClick={() => act("switch_sign_in", { name: id, to: "logout" })}>
                  Sign out
                </button>
              </li>
            ))}
          </ul>
          <Form request="store_secret" submit="Store the secret">
            <Field label="Name" name="name" placeholder="WEATHER_KEY" />
            <Field label="Value" name="value" {...SECRET} />
          </Form>
        </section>
      </div>
    </div>
  );
}

export function ModelForms() {
  const { result } = useAnswer<Setup>("model_setup", {});
  const [kind, setKind] = useState(0);
  const server = result?.servers[kind];
  if (!result || !server) return null;
  return (
    <>
      <section className="card padded" aria-label="A provider">
        <h2>Use a provider</h2>
        <Form request="store_key" submit="Store the key">
          <label>
            Provider
            <select name="provider">
              {result.providers.map((name) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          </label>
          <Field label="API key" name="key" {...SECRET} />
        </Form>
        <div className="row wrapping">
          {result.signIns.map(({ id, label }) => (
            <button type="button" key={id} onClick={() => signIn(id)}>
              {label}
            </button>
          ))}
        </div>
      </section>
      <section className="card padded" aria-label="Your own server">
        <h2>Or a server of your own</h2>
        <Form request="add_server" submit="Use this server">
          <label>
            Kind
            <select
              name="provider"
              value={server.id}
              onChange={({ target }) => setKind(target.selectedIndex)}
            >
              {result.servers.map(({ id, name }) => (
                <option key={id} value={id}>
                  {name}
                </option>
              ))}
            </select>
          </label>
          <Field key={server.id} label="Address" name="address" defaultValue={server.address} />
          <Field label="Model's name" name="model" placeholder="qwen3" />
          <Field label="Key, if it needs one" name="key" required={false} {...SECRET} />
        </Form>
      </section>
    </>
  );
}

/** The address to open appears in the chat. */
function signIn(name: string): void {
  location.hash = "#chat";
  act("switch_sign_in", { name, to: "login" });
}

/** Sends its fields as a request, and forgets the secrets in them once that has worked. */
function Form({ request, submit, children }: { request: string; submit: string; children: ReactNode }) {
  return (
    <form
      className="fields"
      onSubmit={async (event) => {
        event.preventDefault();
        const form = event.currentTarget;
        if (!(await act(request, Object.fromEntries(new FormData(form))))) return;
        for (const field of form.querySelectorAll<HTMLInputElement>("[type=password]")) field.value = "";
      }}
    >
      {children}
      <button type="submit" className="primary">
        {submit}
      </button>
    </form>
  );
}

function Field({ label, ...rest }: { label: string } & ComponentProps<"input">) {
  return (
    <label>
      {label}
      <input required spellCheck={false} {...rest} />
    </label>
  );
}
