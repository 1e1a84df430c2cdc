/** Source and diffs, coloured. They are built as elements, and never parsed as HTML. */
import type { RootContent } from "hast";
import { common, createLowlight } from "lowlight";
import { memo, type ReactNode } from "react";
import "./code.css";

const lowlight = createLowlight(common);
const MAX_COLOURED = 20_000;
const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;

export const Code = memo(({ text, language = "" }: { text: string; language?: string }) => {
  const known = text.length <= MAX_COLOURED && lowlight.registered(language);
  return (
    <pre className="code">
      <code>{known ? lowlight.highlight(language, text).children.map(element) : text}</code>
    </pre>
  );
});

function element(node: RootContent, key: number): ReactNode {
  if (node.type !== "element") return "value" in node ? node.value : null;
  return (
    <span key={key} className={(node.properties.className as string[]).join(" ")}>
      {node.children.map(element)}
    </span>
  );
}

interface Line {
  kind: "added" | "removed" | "same" | "note";
  number?: number;
  text: string;
}

/** No line is dropped, whatever it holds: this is also what the user approves. */
export function diffLines(text: string): Line[] {
  let [before, after, inHunk] = [0, 0, false];
  return text
    .replace(/\n$/, "")
    .split("\n")
    .map((text) => {
      const hunk = HUNK.exec(text);
      if (hunk) [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      else if (inHunk && text[0] === "+") return { kind: "added", number: after++, text };
      else if (inHunk && text[0] === "-") return { kind: "removed", number: before++, text };
      else if (inHunk && text[0] === " ") {
        before++;
        return { kind: "same", number: after++, text };
      }
      return { kind: "note", text };
    });
}

export const Diff = memo(({ text }: { text: string }) => (
  <pre className="code diff">
    {diffLines(text).map((line, index) => (
      <span key={index} className={line.kind} data-number={line.number}>
        {line.text}
      </span>
    ))}
  </pre>
));
