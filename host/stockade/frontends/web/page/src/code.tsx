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
function diffLines(text: string): Line[] {
  let [before, after, inHunk] = [0, 0, false];
  return text
    .replace(/\n$/, "")
    .split("\n")
    .map((text) => {
      const hunk = HUNK.exec(text);
      if (hunk) [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      else if (text.startsWith("diff --git ")) inHunk = false;
      else if (inHunk && text[0] === "+") return { kind: "added", number: after++, text };
      else if (inHunk && text[0] === "-") return { kind: "removed", number: before++, text };
      else if (inHunk && text[0] === " ") {
        before++;
        return { kind: "same", number: after++, text };
      }
      return { kind: "note", text };
    });
}

/** Each line's coloured parts. A token can span lines, as a long comment does. */
function colouredLines(text: string, language: string): ReactNode[][] {
  const lines: ReactNode[][] = [[]];
  let key = 0;
  function add(node: RootContent, className: string) {
    if (node.type === "element")
      for (const child of node.children) add(child, (node.properties.className as string[]).join(" "));
    else if ("value" in node)
      for (const [index, part] of node.value.split("\n").entries()) {
        if (index) lines.push([]);
        lines.at(-1)?.push(
          <span key={key++} className={className}>
            {part}
          </span>,
        );
      }
  }
  for (const node of lowlight.highlight(language, text).children) add(node, "");
  return lines;
}

/** Colours each side of each hunk as a text of its own, since only that reads as source. */
function coloured(lines: Line[], language: string): Map<Line, ReactNode> {
  const hunks: Line[][] = [[]];
  for (const line of lines)
    if (line.kind === "note") hunks.push([]);
    else hunks.at(-1)?.push(line);
  const found = new Map<Line, ReactNode>();
  for (const hunk of hunks)
    for (const other of ["added", "removed"]) {
      const side = hunk.filter((line) => line.kind !== other);
      const parts = colouredLines(side.map((line) => line.text.slice(1)).join("\n"), language);
      for (const [index, line] of side.entries()) found.set(line, [line.text[0], parts[index]]);
    }
  return found;
}

/** With the `path` of its one file, the source in it is coloured too. */
export const Diff = memo(({ text, path = "" }: { text: string; path?: string }) => {
  const lines = diffLines(text);
  const language = path.split(/[./]/).at(-1)?.toLowerCase() ?? "";
  const known = text.length <= 5 * MAX_COLOURED && lowlight.registered(language);
  const source = known ? coloured(lines, language) : undefined;
  return (
    <pre className={`code diff ${known ? "source" : ""}`}>
      {lines.map((line, index) => (
        <span key={index} className={line.kind} data-number={line.number}>
          {source?.get(line) ?? line.text}
        </span>
      ))}
    </pre>
  );
});

/** How many lines a diff adds and removes. */
export const Tally = memo(({ text }: { text: string }) => {
  const lines = diffLines(text);
  return (
    <small className="tally">
      <span className="done">+{lines.filter((each) => each.kind === "added").length}</span>{" "}
      <span className="failed">−{lines.filter((each) => each.kind === "removed").length}</span>
    </small>
  );
});
