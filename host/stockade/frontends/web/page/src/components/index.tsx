/** The places in the page where extensions' components are drawn. Their code runs only in frames. */
import { type ReactNode, useState } from "react";
import { LuAppWindow } from "react-icons/lu";
import { IconButton } from "../controls.tsx";
import { useKept } from "../kept.ts";
import { useStore } from "../store.ts";
import { Drawing } from "./drawing.tsx";
import { offersOf } from "./offers.ts";
import { Panel } from "./panel.tsx";
import { layoutOf } from "./placements.ts";
import { isDrawn, type Subject } from "./props.ts";
import "./components.css";

function useComponents(wanted: (placement: string) => boolean, subject: Subject = {}) {
  const offers = useStore(offersOf);
  const current = useStore((state) => state.session?.id);
  return offers.flatMap((offer) =>
    offer.components
      .filter((each) => wanted(each.placement) && isDrawn(offer, each, subject, current))
      .map((component) => ({
        id: `${offer.extension}/${component.id}`,
        extension: offer.extension,
        component,
      })),
  );
}

/** `children` is what the page draws there if no component takes the place. */
export function Slot(props: Subject & { placement: string; children?: ReactNode }) {
  const { placement, children, ...subject } = props;
  const found = useComponents((each) => each === placement, subject);
  const [original, setOriginal] = useState(false);
  if (!found.length) return children;
  const { fills, repeats } = layoutOf(placement);
  const replaces = placement === "task-message";
  return (
    <div className={`slot ${fills ? "fills" : "in-row"} ${repeats ? "" : "once"}`} data-placement={placement}>
      {found.slice(0, replaces ? 1 : undefined).map(({ id, ...drawn }) => (
        <Drawing key={id} {...drawn} {...subject} />
      ))}
      {replaces && (
        <button type="button" className="slot-original" onClick={() => setOriginal(!original)}>
          {original ? "Hide" : "Show"} the original
        </button>
      )}
      {children && (
        <div className="slot-fallback" data-wanted={original ? "" : undefined}>
          {children}
        </div>
      )}
    </div>
  );
}

const isPanel = (placement: string) => placement.endsWith("-floating");
const useClosedPanels = () => useKept<string[]>("closed panels", []);

/** The panels take room beside the page until the user drags them over it. They make way for a question. */
export function Panels() {
  const [closed, setClosed] = useClosedPanels();
  const found = useComponents(isPanel).filter(({ id }) => !closed.includes(id));
  const asking = useStore((state) => Boolean(state.question));
  const session = useStore((state) => state.session?.id);
  return (
    <div className="component-layer" inert={asking}>
      {found.map(({ id, extension, component }) => (
        <Panel
          key={id}
          id={id}
          title={component.title || component.id}
          extension={extension}
          onClose={() => setClosed((old) => [...old, id])}
        >
          <div
            data-placement={component.placement}
            key={component.placement === "task-floating" ? session : ""}
          >
            <Drawing extension={extension} component={component} />
          </div>
        </Panel>
      ))}
    </div>
  );
}

/** A button that brings them back, while any is closed. */
export function ClosedPanels() {
  const [closed, setClosed] = useClosedPanels();
  if (!useComponents(isPanel).some(({ id }) => closed.includes(id))) return null;
  return <IconButton icon={LuAppWindow} label="Show the closed panels" onClick={() => setClosed(() => [])} />;
}

export function SettingsComponent({ extension }: { extension: string }) {
  return useComponents((each) => each === "settings")
    .filter((each) => each.extension === extension)
    .map(({ id, ...drawn }) => (
      <div key={id} className="slot fills" data-placement="settings">
        <Drawing {...drawn} />
      </div>
    ));
}
