import { useState } from "react";
import { usePolled } from "./polled.ts";
import "./views.css";

type Row = Record<"time" | "decision" | "action" | "actor" | "subject" | "input" | "reason", string>;

const TONES: Record<string, string> = { allow: "success", deny: "error" };
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "medium" });

export function Audit() {
  const { result, problem } = usePolled<{ rows: Row[]; verified: number; problem: string }>("audit", 2000);
  const [wanted, setWanted] = useState("");
  const rows = result?.rows.filter((row) => Object.values(row).join(" ").toLowerCase().includes(wanted));
  return (
    <div className="view">
      <div className="sheet wide">
        <div className="row">
          <h1>Audit log</h1>
          {result && !result.problem && (
            <span className="pill success">{result.verified} records verify</span>
          )}
          <span className="spacer" />
          <input
            type="search"
            aria-label="Filter"
            placeholder="Filter"
            onChange={(event) => setWanted(event.target.value.toLowerCase())}
          />
        </div>
        <p className="faint">
          The latest decisions, newest first. <code>stockade audit</code> prints them all.
        </p>
        {(problem || result?.problem) && <p className="log error">{problem || result?.problem}</p>}
        <table className="audit">
          <thead>
            <tr>
              {["Time", "Decision", "Action", "Actor", "Subject", "By"].map((name) => (
                <th key={name}>{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows?.map((row, index) => (
              <tr key={index}>
                <td className="faint">
                  {Date.parse(row.time) ? moment.format(Date.parse(row.time)) : row.time}
                </td>
                <td>
                  <span className={`pill ${TONES[row.decision] ?? ""}`}>{row.decision}</span>
                </td>
                <td>{row.action}</td>
                <td>{row.actor}</td>
                <td>
                  <code>{row.subject}</code> <code className="faint">{row.input}</code>
                </td>
                <td>{row.reason}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </div>
  );
}
