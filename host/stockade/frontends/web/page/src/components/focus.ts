/**
 * Ends a frame that takes the keyboard without the user's click or Tab, since it would read what they type.
 *
 * A page sees no event inside a frame. So the frame's own first script reports real clicks over a second port,
 * which no component can reach: see frame/witness.ts.
 */
import { promptField } from "../keyboard.ts";

export interface Watched {
  readonly focused: boolean;
  focus(): void;
  stop(why: string): void;
}

// The report of a click and the move of the focus come from another process, in either order. If there is
// no report soon, the page takes the keyboard back. On a busy machine one may still come, and save the frame.
const REPORT_MS = 100;
const LATE_REPORT_MS = 1500;
// A move from one frame to another raises no event in the page, and has to be looked for.
const LOOK_MS = 100;
const TAB_MS = 1000;

const frames = new Set<Watched>();
const doomed = new Map<Watched, number>();
let invited: Watched | undefined;
// The frame that came by the focus fairly. It keeps it for a moment after a click on another.
let holder: Watched | undefined;
let suspect: { frame: Watched; since: number } | undefined;
let tabbedAt = Number.NEGATIVE_INFINITY;
let lastFocused: HTMLElement | undefined;
let timer: number | undefined;

/** Returns what ends the watch. */
export function watchFocus(frame: Watched, witness: MessagePort): () => void {
  frames.add(frame);
  witness.onmessage = ({ data }) => (data === "tab" ? noteTab() : noteClick(frame));
  timer ??= setInterval(look, LOOK_MS);
  return () => {
    witness.close();
    frames.delete(frame);
    reprieve(frame);
    if (frames.size) return;
    clearInterval(timer);
    timer = undefined;
  };
}

/** Lets the frame have the focus until the user turns to something else. */
export function invite(frame: Watched): void {
  if (invited?.focused) holder = invited;
  invited = frame;
}

export const isInvited = (frame: Watched): boolean => frame === invited;

/** No frame may have it again before the user's next click. */
export function takeFocusBack(): void {
  invited = undefined;
  tabbedAt = Number.NEGATIVE_INFINITY;
  window.focus();
}

/** Whether it was about to be ended. */
function reprieve(frame: Watched): boolean {
  clearTimeout(doomed.get(frame));
  return doomed.delete(frame);
}

function noteClick(frame: Watched): void {
  invite(frame);
  if (reprieve(frame)) frame.focus();
}

function noteTab(): void {
  tabbedAt = performance.now();
}

function look(): void {
  const frame = [...frames].find((each) => each.focused);
  const now = performance.now();
  const form = document.querySelector<HTMLElement>(".question.own form");
  if (frame && !form && now - tabbedAt < TAB_MS) invite(frame);
  // A frame is hidden while the host asks, so then only its own script can have given it the focus.
  holder = !form && (frame === invited || frame === holder) ? frame : undefined;
  if (!frame || holder) {
    suspect = undefined;
    return;
  }
  if (suspect?.frame !== frame) suspect = { frame, since: now };
  const end = () => frame.stop(`It took the keyboard ${form ? "while you were asked" : "with no click"}.`);
  if (form || doomed.has(frame)) end();
  else if (now - suspect.since < REPORT_MS) return;
  else doomed.set(frame, setTimeout(end, LATE_REPORT_MS));
  takeFocusBack();
  (lastFocused?.isConnected ? lastFocused : (promptField() ?? form))?.focus();
}

function returnToPage({ type, target }: Event): void {
  if (!(target instanceof HTMLElement) || target.closest(".component-frame")) return;
  if (type === "focusin") lastFocused = target;
  invited = holder = undefined;
  tabbedAt = Number.NEGATIVE_INFINITY;
}

for (const type of ["pointerdown", "keydown", "focusin"]) addEventListener(type, returnToPage, true);
addEventListener("keydown", (event) => event.key === "Tab" && !event.defaultPrevented && noteTab());
// The focus has not yet moved when the page is told that it is leaving.
addEventListener("blur", () => setTimeout(look));
