import { type ReactNode, type SyntheticEvent, useContext, useEffect, useRef } from "react";
import { send } from "../port.ts";
import { SpotKey } from "./context.ts";

/** A frame ends at its spot's edge, so the page draws the content, as text. */
export function Tooltip(props: { content?: ReactNode; children?: ReactNode; delayDuration?: number }) {
  const key = useContext(SpotKey);
  const text = useRef<HTMLSpanElement>(null);
  const timer = useRef(0);

  function hide() {
    if (timer.current) send({ type: "tooltip", key, text: "", x: 0 });
    clearTimeout(timer.current);
    timer.current = 0;
  }

  function show({ target }: SyntheticEvent) {
    const { left, width } = (target as Element).getBoundingClientRect();
    const lifted = document.documentElement.hasAttribute("data-lifted");
    const start = lifted ? 0 : ((target as Element).closest(".spot")?.getBoundingClientRect().left ?? 0);
    clearTimeout(timer.current);
    timer.current = setTimeout(
      // biome-ignore lint/performance/useDomNodeTextContent: it keeps the line breaks between blocks
      () => send({ type: "tooltip", key, text: text.current?.innerText ?? "", x: left + width / 2 - start }),
      props.delayDuration ?? 200,
    );
  }

  // biome-ignore lint/correctness/useExhaustiveDependencies: it holds only refs and the spot's key
  useEffect(() => hide, []);
  if (!props.content) return props.children;
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: it only watches its child
    <span
      className="ui-tooltip"
      onPointerEnter={show}
      onPointerLeave={hide}
      onPointerDown={hide}
      onFocus={(event) => event.target.matches(":focus-visible") && show(event)}
      onBlur={hide}
    >
      {props.children}
      <span ref={text} className="ui-tooltip-text" aria-hidden>
        {props.content}
      </span>
    </span>
  );
}
