/** Dialogs. The page spreads the frame over the window for as long as one is open. */
import { type CSSProperties, type ReactNode, useContext, useEffect, useRef } from "react";
import { createPortal } from "react-dom";
import { openDialog } from "../room.ts";
import { Button, IconButton } from "./buttons.tsx";
import { SpotKey } from "./context.ts";

interface Titled {
  title: string;
  children?: ReactNode;
  closeOnEscape?: boolean;
}

function Dialog(props: Titled & { close?(): void; style: CSSProperties; corner?: ReactNode }) {
  const key = useContext(SpotKey);
  const close = useRef(props.close);
  close.current = props.close;
  useEffect(() => openDialog(key, () => close.current?.()), [key]);
  return createPortal(
    <div className="ui-backdrop">
      <div
        className="ui-dialog"
        role="dialog"
        aria-modal
        aria-label={props.title}
        tabIndex={-1}
        style={props.style}
        onKeyDown={(event) => {
          if (event.key !== "Escape" || props.closeOnEscape === false) return;
          event.stopPropagation();
          props.close?.();
        }}
      >
        <header>
          <h2>{props.title}</h2>
          {props.corner}
        </header>
        {props.children}
      </div>
    </div>,
    document.body,
  );
}

export function ConfirmDialog(
  props: Titled & {
    onConfirm(): void;
    onCancel(): void;
    confirmButtonText?: string;
    cancelButtonText?: string;
    confirmButtonClass?: string;
    confirmButtonColor?: string;
    contentClass?: string;
    disabled?: boolean;
    width?: number;
    footerAdditionalComponents?: ReactNode;
    additionalAction?: { label: string; onClick(): void; color?: string; disabled?: boolean };
  },
) {
  const { title, closeOnEscape, onCancel, width = 420, additionalAction } = props;
  const { label, ...additional } = additionalAction ?? {};
  return (
    <Dialog title={title} closeOnEscape={closeOnEscape} close={onCancel} style={{ width }}>
      <div className={`ui-body ui-padded ${props.contentClass ?? ""}`}>{props.children}</div>
      <div className="ui-footer ui-padded">
        {props.footerAdditionalComponents}
        <Button variant="text" color="tertiary" onClick={() => onCancel()}>
          {props.cancelButtonText ?? "Cancel"}
        </Button>
        {label && (
          <Button variant="outline" {...additional}>
            {label}
          </Button>
        )}
        <Button
          className={props.confirmButtonClass}
          color={props.confirmButtonColor}
          disabled={props.disabled}
          onClick={() => props.onConfirm()}
        >
          {props.confirmButtonText ?? "Confirm"}
        </Button>
      </div>
    </Dialog>
  );
}

export function ModalOverlayLayout({
  title,
  closeOnEscape,
  onClose,
  children,
}: Titled & { onClose?(): void }) {
  const corner = onClose && <IconButton icon="✕" aria-label="Close" onClick={onClose} />;
  return (
    <Dialog {...{ title, closeOnEscape, corner }} close={onClose} style={{ width: "100%", height: "100%" }}>
      <div className="ui-body ui-column">{children}</div>
    </Dialog>
  );
}
