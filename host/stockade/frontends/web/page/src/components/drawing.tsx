/** The page's side of one component: the room for it, the extension's name, and what went wrong. */
import { memo, useLayoutEffect, useMemo, useRef, useState } from "react";
import type { Component } from "./offers.ts";
import { layoutOf } from "./placements.ts";
import type { Subject } from "./props.ts";
import { type Look, type Place, type Stage, stageFor } from "./stage.ts";

interface Props extends Subject {
  extension: string;
  component: Component;
}

export const Drawing = memo(function Drawing({ extension, component, message, session }: Props) {
  const room = useRef<HTMLDivElement>(null);
  const placed = useRef<{ place: Place; stage: Stage }>(undefined);
  const [look, setLook] = useState<Look>({ width: 0, height: 0, problem: "" });
  const subject = useMemo(() => ({ message, session }), [message, session]);
  const layout = layoutOf(component.placement);

  // biome-ignore lint/correctness/useExhaustiveDependencies: the effect below passes on later changes
  useLayoutEffect(() => {
    let latest = look;
    const show = (change: Partial<Look>) => {
      if (Object.entries(change).every(([name, value]) => latest[name as keyof Look] === value)) return;
      latest = { ...latest, ...change };
      setLook(latest);
    };
    const place = { element: room.current as HTMLElement, component, layout, subject, show };
    placed.current = { place, stage: stageFor(extension, place) };
    return placed.current.stage.add(place);
  }, [extension, layout]);

  useLayoutEffect(() => {
    if (!placed.current) return;
    Object.assign(placed.current.place, { component, subject });
    placed.current.stage.update();
  }, [component, subject]);

  const drawn = look.width > 0 && look.height > 0;
  return (
    <div
      className={`component ${layout.fills ? "fills" : "in-row"}`}
      data-extension={extension}
      data-component={component.id}
      data-shown={drawn || look.problem || look.open ? "" : undefined}
    >
      <div
        ref={room}
        className="component-room"
        style={{ width: layout.fills ? undefined : look.width, height: drawn ? look.height : 0 }}
      />
      {drawn && (
        <span className="component-owner" title={`Drawn by the extension ${extension}`}>
          {extension}
        </span>
      )}
      {look.problem && (
        <p className="component-problem" role="alert" title={`${component.id}: ${look.problem}`}>
          <strong>{extension}</strong>: {look.problem}
        </p>
      )}
      {look.open && (
        <button type="button" className="component-open" onClick={look.open}>
          Show the dialog of {extension}
        </button>
      )}
    </div>
  );
});
