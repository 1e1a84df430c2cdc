/** The small parts that every view uses. */
import type { ComponentProps } from "react";
import type { IconType } from "react-icons";
import { LuPuzzle } from "react-icons/lu";
import { request } from "./connection.ts";
import { setState } from "./store.ts";

export function complain(error: Error): void {
  setState({ problem: error.message });
}

/** A request whose failure the user is shown. */
export function act(name: string, fields: object = {}): Promise<void> {
  setState({ problem: "" });
  return request(name, fields).catch(complain);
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
