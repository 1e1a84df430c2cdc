/** Tells the page how much room each spot takes, and when a dialog or a menu needs more. */
import type { Size } from "../components/bridge.ts";
import { send } from "./port.ts";
import { styleWithin } from "./styles.ts";

const OVERHANG = 12;
const boxes = new Map<Element, { key: number; told: string }>();
const resizes = new ResizeObserver((entries) => measure(entries.map((each) => each.target)));
/** The open dialogs, each with what closes it. The last is on top. */
const dialogs: { key: number; close(): void }[] = [];
let touched: Element | null = null;
let wanting = 0;

export const touchedKey = (): number | undefined => (touched ? boxes.get(touched)?.key : undefined);

export function watch(box: HTMLElement, key: number): () => void {
  boxes.set(box, { key, told: "" });
  resizes.observe(box);
  return () => {
    boxes.delete(box);
    resizes.unobserve(box);
  };
}

export function openDialog(key: number, close: () => void): () => void {
  const dialog = { key, close };
  dialogs.push(dialog);
  askForRoom();
  return () => {
    dialogs.splice(dialogs.indexOf(dialog), 1);
    askForRoom();
  };
}

export function dismiss(): void {
  touched = null;
  for (const dialog of dialogs.toReversed()) dialog.close();
  // A component's own menu closes on a press outside it.
  document.body.dispatchEvent(new MouseEvent("mousedown", { bubbles: true }));
  askForRoom();
}

export function measure(changed: Iterable<Element> = boxes.keys()): void {
  const sizes: Size[] = [];
  const tall: [Element, boolean][] = [];
  for (const box of changed) {
    const known = boxes.get(box);
    const [rectangle] = box.getClientRects();
    if (!known || !rectangle) continue;
    const { width, height } = rectangle;
    if (known.told === `${width} ${height}`) continue;
    known.told = `${width} ${height}`;
    sizes.push({ key: known.key, width, height });
    const frame = box.parentElement as HTMLElement;
    tall.push([frame, height > Number.parseFloat(frame.style.maxHeight)]);
  }
  // After all the reading, so that the layout is done once.
  for (const [frame, scrolls] of tall) frame.toggleAttribute("data-scrolls", scrolls);
  if (sizes.length) send({ type: "sizes", sizes });
}

function overhangs(box: Element): boolean {
  const inside = box.getBoundingClientRect();
  const floating = box.querySelectorAll(".absolute, .fixed, [style*=absolute], [style*=fixed]");
  return [...floating].some((each) => {
    if (!each.checkVisibility({ opacityProperty: true, visibilityProperty: true })) return false;
    if (each.matches(".fixed, [style*=fixed]")) return true;
    for (let outer = each.parentElement; outer && outer !== box; outer = outer.parentElement)
      if (getComputedStyle(outer).overflow !== "visible") return false;
    const { top, left, bottom, right } = each.getBoundingClientRect();
    return (
      Math.max(inside.top - top, inside.left - left, bottom - inside.bottom, right - inside.right) > OVERHANG
    );
  });
}

function askForRoom(): void {
  const key = dialogs.at(-1)?.key ?? (touched && overhangs(touched) ? touchedKey() : 0) ?? 0;
  if (key === wanting) return;
  if (wanting) send({ type: "room", key: wanting, wanted: false });
  if (key) send({ type: "room", key, wanted: true });
  wanting = key;
}

export function observe(): void {
  // A browser sends no resizes to a frame that is out of sight, so changes are followed too.
  new MutationObserver((records) => {
    const targets = new Set(
      records.map(({ target }) => (target instanceof Element ? target : target.parentElement)),
    );
    const changed = new Set<Element>();
    let restyled = false;
    for (const target of targets) {
      if (!target) continue;
      const box = target.closest(".spot")?.firstElementChild;
      if (box) changed.add(box);
      restyled = styleWithin(target) || restyled || !box;
    }
    measure(restyled ? boxes.keys() : changed);
    askForRoom();
  }).observe(document.body, {
    subtree: true,
    childList: true,
    characterData: true,
    attributeFilter: ["class", "style", "open", "hidden"],
  });
  const touch = (event: Event) => {
    if (dialogs.length) return;
    const leaves = event instanceof KeyboardEvent && event.key === "Escape";
    touched = leaves ? null : (event.target as Element).closest(".spot > div");
    askForRoom();
  };
  addEventListener("pointerdown", touch, true);
  addEventListener("keydown", touch, true);
}
