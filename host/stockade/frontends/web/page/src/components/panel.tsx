/** A floating panel. Its bar is the page's own, and where the user puts it is remembered. */
import { type KeyboardEvent, type PointerEvent, type ReactNode, useRef } from "react";
import { useKept } from "../kept.ts";

interface Position {
  /** Missing while it is docked. */
  at?: { left: number; top: number };
  folded?: boolean;
}

const STEPS: Record<string, [number, number]> = {
  ArrowLeft: [-16, 0],
  ArrowRight: [16, 0],
  ArrowUp: [0, -16],
  ArrowDown: [0, 16],
};

export function Panel(props: {
  id: string;
  title: string;
  extension: string;
  onClose(): void;
  children: ReactNode;
}) {
  const panel = useRef<HTMLElement>(null);
  const [{ at, folded }, setPosition] = useKept<Position>(`panel ${props.id}`, {});
  const keep = (change: Position) => setPosition((old) => ({ ...old, ...change }));

  function drag(down: PointerEvent<HTMLElement>) {
    const handle = down.currentTarget;
    const { left, top } = (panel.current as HTMLElement).getBoundingClientRect();
    handle.setPointerCapture(down.pointerId);
    handle.onpointermove = ({ clientX, clientY }) =>
      keep({ at: { left: left + clientX - down.clientX, top: top + clientY - down.clientY } });
    handle.onlostpointercapture = () => {
      handle.onpointermove = null;
    };
  }

  function step(event: KeyboardEvent) {
    const [x, y] = STEPS[event.key] ?? [];
    if (x === undefined || y === undefined) return;
    const { left, top } = (panel.current as HTMLElement).getBoundingClientRect();
    event.preventDefault();
    keep({ at: { left: left + x, top: top + y } });
  }

  const style = at && {
    position: "fixed" as const,
    left: `clamp(0px, ${at.left}px, 100vw - 120px)`,
    top: `clamp(0px, ${at.top}px, 100vh - 32px)`,
  };
  return (
    <section
      ref={panel}
      className={`component-panel ${at ? "" : "docked"}`}
      aria-label={props.title}
      style={style}
      data-folded={folded}
    >
      <header>
        <button type="button" title="Drag, or use the arrow keys" onPointerDown={drag} onKeyDown={step}>
          <span>{props.title}</span>
          <small>{props.extension}</small>
        </button>
        {at && (
          <button type="button" aria-label={`Dock ${props.title}`} onClick={() => keep({ at: undefined })}>
            ⇥
          </button>
        )}
        <button
          type="button"
          aria-label={`${folded ? "Unfold" : "Fold"} ${props.title}`}
          onClick={() => keep({ folded: !folded })}
        >
          {folded ? "+" : "−"}
        </button>
        <button type="button" aria-label={`Close ${props.title}`} onClick={props.onClose}>
          ×
        </button>
      </header>
      <div inert={folded}>{props.children}</div>
    </section>
  );
}
