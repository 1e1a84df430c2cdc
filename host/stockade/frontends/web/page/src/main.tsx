import { createRoot } from "react-dom/client";
import { Layer, Slot } from "./components/index.tsx";
import { connect } from "./connection.ts";
import { useStore } from "./store.ts";
import "./theme.css";

function App() {
  const items = useStore((state) => state.items);
  return (
    <>
      <Slot placement="header-left" />
      <Slot placement="task-input-above" />
      {items.map((item) => (
        <article key={item.id}>
          {item.text}
          <Slot placement="task-message-below" message={item} />
        </article>
      ))}
      <Layer />
    </>
  );
}

connect();
createRoot(document.getElementById("page") as HTMLElement).render(<App />);
