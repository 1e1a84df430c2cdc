/** Markdown from a model or a tool. It becomes elements of our choosing: HTML stays text, and nothing is fetched. */
import { Lexer, type MarkedToken, type Token } from "marked";
import { createElement, Fragment, memo, type ReactNode } from "react";
import { Code } from "./code.tsx";
import "./markdown.css";

const MAX_PARSED = 100_000;

export const Markdown = memo(({ text }: { text: string }) => <div className="markdown">{parsed(text)}</div>);

function parsed(text: string): ReactNode {
  try {
    if (text.length <= MAX_PARSED) return all(new Lexer({ gfm: true }).lex(text), 0);
  } catch {
    // It is nested too deeply.
  }
  return <p className="verbatim">{text}</p>;
}

function all(tokens: Token[] | undefined, depth: number): ReactNode {
  if (depth > 40) throw new RangeError();
  return createElement(Fragment, null, ...(tokens ?? []).map((each) => one(each as MarkedToken, depth + 1)));
}

function one(token: MarkedToken, depth: number): ReactNode {
  const inside = () => all("tokens" in token ? token.tokens : [], depth);
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "br":
    case "hr":
      return createElement(token.type);
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return createElement(token.type, null, inside());
    case "paragraph":
      return <p>{inside()}</p>;
    case "heading":
      return createElement(`h${Math.min(token.depth + 1, 6)}`, null, inside());
    case "code":
      return <Code text={token.text} language={token.lang?.split(/\s/)[0]} />;
    case "codespan":
      return <code>{token.text}</code>;
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "list":
      return token.ordered ? (
        <ol start={token.start || 1}>{all(token.items, depth)}</ol>
      ) : (
        <ul>{all(token.items, depth)}</ul>
      );
    case "list_item":
      return <li>{inside()}</li>;
    case "table": {
      const row = (cells: typeof token.header, tag: string) =>
        createElement(
          "tr",
          null,
          ...cells.map((cell) =>
            createElement(tag, { style: { textAlign: cell.align } }, all(cell.tokens, depth)),
          ),
        );
      return (
        <table>
          <thead>{row(token.header, "th")}</thead>
          {createElement("tbody", null, ...token.rows.map((cells) => row(cells, "td")))}
        </table>
      );
    }
    case "link":
      return link(token.href, inside());
    case "image":
      return link(token.href, `[image: ${token.text || token.href}]`);
    case "escape":
      return token.text;
    case "text":
      // In `text`, the lexer has already decoded numeric entities.
      return token.tokens ? inside() : token.raw.replace(/&#?\w{1,32};/g, character);
    default:
      return <span className="verbatim">{token.raw}</span>;
  }
}

function link(address: string, label: ReactNode): ReactNode {
  if (!/^https?:\/\//i.test(address)) return <span title={address}>{label}</span>;
  return (
    <a href={address} title={address} target="_blank" rel="noopener noreferrer">
      {label}
    </a>
  );
}

/** The host has spelt out control codes, and an entity must not bring one back. */
function character(entity: string): string {
  const found = new DOMParser().parseFromString(entity, "text/html").body.textContent;
  return !found || /\p{C}/u.test(found) ? entity : found;
}
