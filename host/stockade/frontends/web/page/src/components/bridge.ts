/** What crosses between the page and a frame. The frame's side may be hostile, so the page checks it. */

export type Props = Record<string, unknown>;

/** One drawing of a component, placed in pixels from the frame's corner. */
export interface Spot {
  key: number;
  component: string;
  /** Names its data. In the list of sessions, each row has its own. */
  dataKey: string;
  x: number;
  y: number;
  /** With `fills`, its width; else the most that it may take. */
  width: number;
  fills: boolean;
  maxHeight: number;
  isSettings: boolean;
}

/** The frame covers the window, with that spot alone showing, at these coordinates. */
export interface Lift {
  key: number;
  x: number;
  y: number;
}

export type ToFrame =
  | { type: "code"; sources: Record<string, string>; libraries: string }
  | { type: "shared"; props: Props; theme: string }
  | { type: "data"; dataKey: string; data: unknown }
  | { type: "spots"; changed: (Spot & { props?: Props })[]; gone: number[] }
  | { type: "lift"; lift: Lift | null }
  | { type: "dismiss" }
  | { type: "reply"; id: number; result?: unknown; error?: string };

export interface Size {
  key: number;
  width: number;
  height: number;
}

export type FromFrame =
  | { type: "sizes"; sizes: Size[] }
  | { type: "problem"; key: number; text: string }
  | { type: "action"; key: number; id: number; action: string; args: string }
  /** An empty text hides it. */
  | { type: "tooltip"; key: number; text: string; x: number }
  /** For a dialog, or a menu that does not fit in its spot. */
  | { type: "room"; key: number; wanted: boolean };

const SHAPES: Record<FromFrame["type"], Record<string, "number" | "string" | "boolean">> = {
  sizes: {},
  problem: { key: "number", text: "string" },
  action: { key: "number", id: "number", action: "string", args: "string" },
  tooltip: { key: "number", text: "string", x: "number" },
  room: { key: "number", wanted: "boolean" },
};
const SIZE = { key: "number", width: "number", height: "number" };

function fits(value: unknown, shape: Record<string, string>): boolean {
  return Object.entries(shape).every(([name, type]) => {
    const field = (value as Props | null | undefined)?.[name];
    return type === "number" ? Number.isFinite(field) : typeof field === type;
  });
}

export function isFromFrame(value: unknown, spots: number): value is FromFrame {
  const { type, sizes } = (value ?? {}) as Props;
  if (typeof type !== "string" || !Object.hasOwn(SHAPES, type)) return false;
  if (type !== "sizes") return fits(value, SHAPES[type as FromFrame["type"]]);
  return Array.isArray(sizes) && sizes.length <= spots && [...sizes].every((each) => fits(each, SIZE));
}
