/** One drawing of a component, with its props. */
import { Component, memo, type ReactNode, useCallback, useEffect, useMemo, useState } from "react";
import type { Props, Spot } from "../components/bridge.ts";
import { compile } from "./compile.ts";
import { icons } from "./icons.tsx";
import { act, send } from "./port.ts";
import { watch } from "./room.ts";
import { SpotKey } from "./ui/context.ts";
import { ui } from "./ui/index.ts";

interface Given {
  spotKey: number;
  isSettings: boolean;
  source: string;
  /** What loading them threw, if it did. */
  libraries: Props | Error;
  shared: Props;
  own: Props;
  data: unknown;
}

export const wording = (error: unknown) => (error instanceof Error && error.message) || String(error);

/** New props or code give a component that threw another chance. */
class Boundary extends Component<{ given: Given; children: ReactNode }, { failed: boolean }> {
  state = { failed: false };

  static getDerivedStateFromError() {
    return { failed: true };
  }

  componentDidCatch(error: unknown) {
    send({ type: "problem", key: this.props.given.spotKey, text: wording(error) });
  }

  componentDidUpdate(before: { given: Given }, was: { failed: boolean }) {
    if (!(was.failed && this.state.failed) || before.given === this.props.given) return;
    send({ type: "problem", key: this.props.given.spotKey, text: "" });
    this.setState({ failed: false });
  }

  render() {
    return this.state.failed ? null : this.props.children;
  }
}

function Content({ spotKey, isSettings, source, libraries, shared, own, data }: Given) {
  const calls = useMemo(
    () => ({
      executeExtensionAction: (action: string, ...args: unknown[]) => act(spotKey, action, args),
      // What AiderDesk's window does for a component is left to its extension, and so to its grants.
      activateTask: (id: string) => act(spotKey, "activate_task", [id]),
      onResumeTask: () => act(spotKey, "resume_task", []),
      onRunPrompt: (prompt: string) => act(spotKey, "run_prompt", [prompt]),
    }),
    [spotKey],
  );
  if (libraries instanceof Error) throw libraries;
  const Drawn = compile(source);
  const props = { ...shared, ...own, ...calls, ui, icons, libraries, data };
  if (!isSettings) return <Drawn {...props} />;
  return (
    <Settings saved={data} save={(config) => act(spotKey, "save_settings", [config])}>
      {(config, updateConfig) => <Drawn {...props} config={config} updateConfig={updateConfig} />}
    </Settings>
  );
}

function Settings(props: {
  saved: unknown;
  save(config: unknown): Promise<unknown>;
  children(config: unknown, update: (config: unknown) => void): ReactNode;
}) {
  const [config, setConfig] = useState(props.saved);
  const [edited, setEdited] = useState(false);
  const [status, setStatus] = useState("");
  // biome-ignore lint/correctness/useExhaustiveDependencies: only fresh data replaces what is shown
  useEffect(() => void (edited || setConfig(props.saved)), [props.saved]);
  const update = useCallback((value: unknown) => {
    setConfig(value);
    setEdited(true);
    setStatus("");
  }, []);
  async function save() {
    try {
      await props.save(config);
      setEdited(false);
      setStatus("Saved");
    } catch (error) {
      setStatus(`Not saved: ${wording(error)}`);
    }
  }
  return (
    <>
      {props.children(config, update)}
      <div className="ui-footer ui-start">
        <ui.Button size="sm" disabled={!edited} onClick={save}>
          Save
        </ui.Button>
        <output>{status}</output>
      </div>
    </>
  );
}

const Guarded = memo((given: Given) => (
  <SpotKey value={given.spotKey}>
    <Boundary given={given}>
      <Content {...given} />
    </Boundary>
  </SpotKey>
));

export const Placed = memo(({ spot, ...given }: Omit<Given, "spotKey" | "isSettings"> & { spot: Spot }) => {
  const { key, x, y, width, fills, maxHeight, isSettings } = spot;
  const watched = useCallback((box: HTMLDivElement) => watch(box, key), [key]);
  const style = { left: x, top: y, maxHeight, [fills ? "width" : "maxWidth"]: width };
  return (
    <div className="spot" data-key={key} data-component={spot.component} data-fills={fills} style={style}>
      <div ref={watched}>
        <Guarded {...given} spotKey={key} isSettings={isSettings} />
      </div>
    </div>
  );
});
