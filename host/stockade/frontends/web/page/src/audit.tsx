import { useState } from "react";
import { useAnswer, useSettledText } from "./answers.ts";
import { Code } from "./code.tsx";
import "./views.css";

type Row = Record<
  "seq" | "time" | "decision" | "action" | "actor" | "subject" | "input" | "reason" | "record",
  string
>;

interface Found {
  rows: Row[];
  matches: number;
  verified?: number;
  problem?: string;
}

const PAGE = 200;
const COLUMNS = ["Time", "Decision", "Action", "Actor", "Subject", "By"];
const TONES: Record<string, string> = { allow: "success", deny: "error" };
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "medium" });

export function Audit() {
  const [typed, setTyped] = useState("");
  const [rows, setRows] = useState(PAGE);
  const wanted = useSettledText(typed.trim());
  const { result, problem } = useAnswer<Found>("audit", { fields: { wanted, rows }, everyMs: 2000 });
  const older = result ? result.matches - result.rows.length : 0;
  return (
    <div className="view">
      <div className="sheet wide">
        <div className="row wrapping">
          <h1>Audit log</h1>
          {result?.verified !== undefined && (
            <span className="pill success">{result.verified} records verify</span>
          )}
          <span className="spacer" />
          <input
            type="search"
            aria-label="Filter"
            placeholder="Filter"
            onChange={(event) => setTyped(event.target.value)}
          />
        </div>
        <p className="faint">Every decision, newest first. The filter reads the whole log.</p>
        {(problem || result?.problem) && <p className="log error">{problem || result?.problem}</p>}
        <table className="audit">
          <thead>
            <tr>
              {COLUMNS.map((name) => (
                <th key={name}>{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {result?.rows.map((row) => (
              <Entry key={`${row.seq} ${row.time}`} row={row} />
            ))}
          </tbody>
        </table>
        {result?.matches === 0 && <p>{wanted ? `No record mentions “${wanted}”.` : "The log is empty."}</p>}
        {older > 0 && (
          <button type="button" onClick={() => setRows(rows + PAGE)}>
            Show older records ({older} more)
          </button>
        )}
      </div>
    </div>
  );
}

function Entry({ row }: { row: Row }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <tr>
        <td className="faint">{Date.parse(row.time) ? moment.format(Date.parse(row.time)) : row.time}</td>
        <td>
          <span className={`pill ${TONES[row.decision] ?? ""}`}>{row.decision}</span>
        </td>
        <td>{row.action}</td>
        <td title={row.actor}>{row.actor}</td>
        <td>
          <button type="button" aria-expanded={open} onClick={() => setOpen(!open)}>
            <code>{row.subject || "…"}</code> <code className="faint">{row.input}</code>
          </button>
        </td>
        <td title={row.reason}>{row.reason}</td>
      </tr>
      {open && (
        <tr className="opened">
          <td colSpan={COLUMNS.length}>
            {row.input && <Code text={row.input} />}
            <Code text={row.record} language="json" />
          </td>
        </tr>
      )}
    </>
  );
}
