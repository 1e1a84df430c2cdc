/** The small parts that every view uses. */
import { type ComponentProps, type ReactNode, useState } from "react";
import type { IconType } from "react-icons";
import { LuChevronRight, LuPuzzle } from "react-icons/lu";
import { request } from "./connection.ts";
import { setState } from "./store.ts";

export function complain(error: Error): void {
  setState({ problem: error.message });
}

/** Makes a request, and shows the user its failure, or the text that it gives. Gives whether it worked. */
export async function act(name: string, fields: object = {}): Promise<boolean> {
  setState({ problem: "", told: "" });
  try {
    const result = await request<unknown>(name, fields);
    if (typeof result === "string") setState({ told: result });
    return true;
  } catch (error) {
    complain(error as Error);
    return false;
  }
}

/** A button for what cannot be taken back. It acts only on a second click, which a double click is not. */
export function Confirmed(props: { label: string; about?: string; sure: string; onSure(): void }) {
  const [asked, setAsked] = useState(false);
  return (
    <button
      type="button"
      className={asked ? "danger" : ""}
      aria-label={asked ? undefined : props.about}
      onBlur={() => setAsked(false)}
      onClick={({ detail: clicks }) => {
        if (clicks > 1) return;
        setAsked(!asked);
        if (asked) props.onSure();
      }}
    >
      {asked ? props.sure : props.label}
    </button>
  );
}

/** Follows `open` until the user decides. What is shut is not built. */
export function Fold(props: { className: string; open: boolean; summary: ReactNode; children: ReactNode }) {
  const [chosen, setChosen] = useState<boolean>();
  const open = chosen ?? props.open;
  return (
    <div className={`fold ${props.className}`}>
      <button type="button" aria-expanded={open} onClick={() => setChosen(!open)}>
        <LuChevronRight aria-hidden />
        {props.summary}
      </button>
      {open && <div className="folded">{props.children}</div>}
    </div>
  );
}

export function IconButton({
  icon: Icon,
  label,
  ...rest
}: { icon: IconType; label: string } & ComponentProps<"button">) {
  return (
    <button type="button" className="icon" aria-label={label} title={label} {...rest}>
      <Icon aria-hidden />
    </button>
  );
}

/** Goes with all text that comes from an extension. */
export function Mark({ extension }: { extension: string }) {
  return (
    <span className="mark" title={`From the extension ${extension}`}>
      <LuPuzzle aria-hidden />
      {extension}
    </span>
  );
}

/** One line to type, sent with Enter and emptied. */
export function Entry({
  label,
  onEnter,
  ...rest
}: { label: string; onEnter(text: string): void } & ComponentProps<"input">) {
  return (
    <input
      aria-label={label}
      placeholder={label}
      spellCheck={false}
      onKeyDown={({ key, currentTarget: field, nativeEvent }) => {
        if (key === "Escape") field.blur();
        if (key !== "Enter" || nativeEvent.isComposing || !field.value.trim()) return;
        onEnter(field.value.trim());
        field.value = "";
      }}
      {...rest}
    />
  );
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const count = (value: number): string => compact.format(value);
export const dollars = (value: number): string => `$${value.toFixed(value < 1 ? 4 : 2)}`;
