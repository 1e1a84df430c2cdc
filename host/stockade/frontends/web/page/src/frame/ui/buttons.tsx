import type { ComponentProps, ReactNode } from "react";
import { Tooltip } from "./tooltip.tsx";

type Native = ComponentProps<"button"> & { tooltip?: ReactNode };

export function Button(props: Native & { variant?: string; size?: string }) {
  const { variant = "contained", color = "primary", size = "md", className = "", tooltip, ...rest } = props;
  return (
    <Tooltip content={tooltip}>
      <button
        type="button"
        className={`ui-button ${className}`}
        data-variant={variant}
        data-color={color}
        data-size={size}
        {...rest}
      />
    </Tooltip>
  );
}

export function IconButton(props: Omit<Native, "onClick"> & { icon: ReactNode; onClick?(): void }) {
  const { icon, tooltip, className = "", onClick, disabled } = props;
  return (
    <Tooltip content={tooltip}>
      <button
        type="button"
        className={`ui-icon-button ${className}`}
        aria-label={props["aria-label"] ?? (typeof tooltip === "string" ? tooltip : undefined)}
        disabled={disabled}
        onClick={(event) => {
          event.stopPropagation();
          onClick?.();
        }}
      >
        {icon}
      </button>
    </Tooltip>
  );
}

export function Chip(props: {
  label: string;
  onRemove?(): void;
  removeTooltip?: string;
  className?: string;
}) {
  const { label, onRemove, removeTooltip = `Remove ${label}`, className = "" } = props;
  return (
    <span className={`ui-chip ${className}`}>
      {label}
      {onRemove && <IconButton icon="×" tooltip={removeTooltip} onClick={onRemove} />}
    </span>
  );
}
