/** What a frame may show outside its spot. The page draws the extension's name on each. */
import { getState, subscribe } from "../store.ts";
import type { Frame } from "./frame.ts";

const TOOLTIP_CHARACTERS = 500;
const MARGIN = 8;
let tooltip: { frame: Frame; element: HTMLElement } | undefined;

function make(tag: string, className: string, text = ""): HTMLElement {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function hideTooltip(frame = tooltip?.frame): void {
  if (tooltip?.frame !== frame) return;
  tooltip?.element.remove();
  tooltip = undefined;
}

/** Text alone, beside the spot, and never in the way of a click. */
export function showTooltip(frame: Frame, extension: string, text: string, spot: DOMRect, x: number): void {
  hideTooltip();
  if (getState().question) return;
  const element = make("div", "component-tooltip", text.slice(0, TOOLTIP_CHARACTERS));
  element.append(make("small", "", extension));
  element.role = "tooltip";
  element.popover = "manual";
  document.body.append(element);
  element.showPopover();
  const { width, height } = element.getBoundingClientRect();
  const middle = spot.left + Math.min(Math.max(x, 0), spot.width);
  const above = spot.top - height - 4;
  element.style.left = `${Math.max(MARGIN, Math.min(middle - width / 2, innerWidth - width - MARGIN))}px`;
  element.style.top = `${above < MARGIN ? Math.min(spot.bottom + 4, innerHeight - height) : above}px`;
  tooltip = { frame, element };
}

/** Spreads the frame over the window, without reloading it. Returns what undoes that. */
export function lift(frame: Frame, extension: string, spot: DOMRect, close: () => void): () => void {
  const { holder } = frame;
  const ribbon = make("div", "component-ribbon");
  const button = make("button", "", "Close");
  button.onclick = close;
  ribbon.append(make("strong", "", extension), " is drawing this. It is not an approval.", button);
  ribbon.classList.toggle("low", spot.top < 80);
  holder.append(ribbon);
  holder.popover = "manual";
  holder.showPopover();
  hideTooltip();
  frame.focus();
  return () => {
    ribbon.remove();
    holder.popover = null;
  };
}

subscribe(() => getState().question && hideTooltip());
addEventListener("scroll", () => hideTooltip(), { capture: true, passive: true });
// The page gets these only outside the frames, and a frame does not always notice that the pointer has left.
for (const type of ["keydown", "pointermove"]) addEventListener(type, () => hideTooltip());
