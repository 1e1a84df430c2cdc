import { diffLines } from "diff";
import { common, createLowlight } from "lowlight";
import { type ReactNode, type Ref, useImperativeHandle, useMemo, useState } from "react";

type Token = { value?: string; properties?: { className?: unknown }; children?: Token[] };

const HIGHLIGHTED_CHARACTERS = 50_000;
let highlighter: ReturnType<typeof createLowlight> | undefined;

function spans(tokens: Token[] = []): ReactNode {
  return tokens.map(
    ({ value, properties, children }, index) =>
      value ?? (
        <span key={index} className={[properties?.className].flat().join(" ")}>
          {spans(children)}
        </span>
      ),
  );
}

function highlighted(code: string, language = ""): ReactNode {
  highlighter ??= createLowlight(common);
  if (code.length > HIGHLIGHTED_CHARACTERS || !highlighter.registered(language)) return code;
  return spans(highlighter.highlight(language, code).children as Token[]);
}

export function CodeBlock(props: {
  language?: string;
  children?: string;
  file?: string;
  oldValue?: string;
  newValue?: string;
  className?: string;
}) {
  const { language, children = "", file, oldValue, newValue, className = "" } = props;
  const code = useMemo(() => {
    if (oldValue === undefined && newValue === undefined) return highlighted(String(children), language);
    return diffLines(oldValue ?? "", newValue ?? "").map(({ value, added, removed }, index) => {
      const Part = added ? "ins" : removed ? "del" : "div";
      return <Part key={index}>{highlighted(value, language)}</Part>;
    });
  }, [language, children, oldValue, newValue]);
  return (
    <figure className={`ui-code ${className}`}>
      {file && <figcaption>{file}</figcaption>}
      <pre>{code}</pre>
    </figure>
  );
}

export function ExpandableMessageBlock(props: {
  title: ReactNode;
  content: ReactNode;
  initialExpanded?: boolean;
  onOpenChange?(open: boolean): void;
  ref?: Ref<{ open(): void; close(): void }>;
}) {
  const [open, setOpen] = useState(Boolean(props.initialExpanded));
  useImperativeHandle(props.ref, () => ({ open: () => setOpen(true), close: () => setOpen(false) }), []);
  function toggle() {
    setOpen(!open);
    props.onOpenChange?.(!open);
  }
  return (
    <div className="ui-expandable">
      <button type="button" aria-expanded={open} onClick={toggle}>
        {props.title}
      </button>
      {open && <div>{props.content}</div>}
    </div>
  );
}

export function LoadingOverlay(props: { message?: string; spinnerSize?: string; transparent?: boolean }) {
  return (
    <output className="ui-loading" data-size={props.spinnerSize} data-transparent={props.transparent}>
      <i className="animate-spin" />
      {props.message}
    </output>
  );
}
