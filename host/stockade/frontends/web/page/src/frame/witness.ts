/**
 * Tells the page of the user's real clicks, so that it can end a frame that takes the keyboard without one.
 *
 * This runs before any component's code, and keeps its port where none can reach it. The port never receives
 * a message, the listeners call nothing that a component could replace, and no script can make an event
 * whose `isTrusted` is true.
 */
export function witness(port: MessagePort): void {
  const tell: (what: string) => void = port.postMessage.bind(port);
  const { get } = Object.getOwnPropertyDescriptor(KeyboardEvent.prototype, "key") as { get(): string };
  const keyOf = Function.prototype.call.bind(get);
  // After a long touch, the focus moves only with the mouse event that follows it.
  for (const type of ["pointerdown", "mousedown"])
    addEventListener(type, (event) => event.isTrusted && tell("click"), true);
  addEventListener("keydown", (event) => event.isTrusted && keyOf(event) === "Tab" && tell("tab"), true);
}

const PRESS_MS = 500;
let pressedAt = Number.NEGATIVE_INFINITY;
addEventListener(
  "pointerdown",
  () => {
    pressedAt = performance.now();
  },
  true,
);

// Many honest components focus a field when they appear. That does nothing here, so it does not end them.
const { focus } = HTMLElement.prototype;
HTMLElement.prototype.focus = function (options) {
  const lifted = document.documentElement.hasAttribute("data-lifted");
  if (lifted || document.hasFocus() || performance.now() - pressedAt < PRESS_MS) focus.call(this, options);
};
