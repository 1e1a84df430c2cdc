/** Runs in a sandboxed frame, and draws one extension's components where the page says. */
import * as React from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import type { Lift, Props, Spot } from "../components/bridge.ts";
import { loadLibraries } from "./compile.ts";
import { listen, send } from "./port.ts";
import { dismiss, measure, observe, touchedKey } from "./room.ts";
import { Placed, wording } from "./spot.tsx";
import { prepareStyles } from "./styles.ts";
import { Shared } from "./ui/context.ts";

// No content security policy stops WebRTC in most browsers. A nested frame has another origin, so a
// component cannot take these back from one.
for (const name of Object.getOwnPropertyNames(window))
  if (/^(webkit|moz)?RTC/.test(name)) Reflect.deleteProperty(window, name);
Object.assign(window, { React });

const spots = new Map<number, { spot: Spot; own: Props }>();
const data = new Map<string, unknown>();
const root = createRoot(document.body.appendChild(document.createElement("div")), { onCaughtError() {} });
const styled = prepareStyles();
let sources = new Map<string, string>();
let libraries: { bundle: string; loaded: Props | Error } = { bundle: "", loaded: {} };
let shared: Props = {};
let lift: Lift | null = null;

function draw() {
  const placed = [...spots.values()].map(({ spot, own }) => {
    const source = sources.get(spot.component);
    if (source === undefined) return null;
    // While one spot is over the whole window, the others keep their state out of sight.
    const moved = lift && { ...spot, ...(lift.key === spot.key ? lift : { x: -1e5 }) };
    const given = { source, shared, own, libraries: libraries.loaded, data: data.get(spot.dataKey) };
    return <Placed key={spot.key} spot={moved ?? spot} {...given} />;
  });
  document.documentElement.toggleAttribute("data-lifted", Boolean(lift));
  flushSync(() => root.render(<Shared value={shared}>{placed}</Shared>));
  queueMicrotask(measure);
  if (lift) document.querySelector<HTMLElement>(".ui-dialog:not(:focus-within)")?.focus();
}

function takeLibraries(bundle: string) {
  if (bundle === libraries.bundle) return;
  try {
    libraries = { bundle, loaded: loadLibraries(bundle) };
  } catch (error) {
    libraries = { bundle, loaded: new Error(`A library failed to load: ${wording(error)}`) };
  }
}

listen((message) => {
  if (message.type === "code") {
    sources = new Map(Object.entries(message.sources));
    takeLibraries(message.libraries);
  } else if (message.type === "shared") {
    shared = message.props;
    document.documentElement.dataset.theme = message.theme;
  } else if (message.type === "spots") {
    for (const key of message.gone) spots.delete(key);
    for (const { props, ...spot } of message.changed)
      spots.set(spot.key, { spot, own: props ?? spots.get(spot.key)?.own ?? {} });
  } else if (message.type === "data") data.set(message.dataKey, message.data);
  else if (message.type === "lift") lift = message.lift;
  else dismiss();
  void styled.then(draw);
});

let complaining: number | undefined;

/** For what a handler or a timer throws. It shows until the user tries again. */
function complain(error: unknown) {
  complaining = touchedKey() ?? spots.keys().next().value;
  if (complaining) send({ type: "problem", key: complaining, text: wording(error) });
}

addEventListener("error", ({ error }) => error && complain(error));
addEventListener("unhandledrejection", ({ reason }) => complain(reason));
addEventListener(
  "click",
  (event) => {
    if (complaining) send({ type: "problem", key: complaining, text: "" });
    complaining = undefined;
    // A link can go nowhere from here, and following it would cost the frame.
    if ((event.target as Element).closest("a[href]")) event.preventDefault();
  },
  true,
);
addEventListener("submit", (event) => event.preventDefault());
observe();
