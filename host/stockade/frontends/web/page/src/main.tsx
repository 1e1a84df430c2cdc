import { createRoot } from "react-dom/client";
import "./theme.css";
import "./controls.css";
import { App } from "./app.tsx";
import { connect } from "./connection.ts";
import { followTheme } from "./theme.ts";

// A new address for the same port differs only in its fragment, which loads nothing.
addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());
followTheme();
connect();
createRoot(document.getElementById("page") as HTMLElement).render(<App />);
