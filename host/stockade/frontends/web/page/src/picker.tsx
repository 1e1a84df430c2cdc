import { useState } from "react";
import { act, Entry } from "./controls.tsx";
import { type Choice, useStore } from "./store.ts";

const ANOTHER = "Another…";
const SET_UP = "Set up a provider…";
const LABELS = {
  model: "Model",
  mode: "Mode",
  profile: "Profile",
  thinking: "Thinking",
  autonomy: "Autonomy",
};

/** Does what the slash command of that name does. */
export function Picker({ what }: { what: Choice | "model" }) {
  const chosen = useStore((state) => state.session?.[what] ?? "");
  const choices = useStore((state) => state.choices);
  const models = useStore((state) => state.models);
  const [typing, setTyping] = useState(false);
  const known =
    what === "model"
      ? [...models.map((each) => `${each.provider}/${each.id}`), ANOTHER, SET_UP]
      : (choices?.[what] ?? []);
  const choose = (name: string) => {
    setTyping(name === ANOTHER);
    if (name === SET_UP) location.hash = "#models";
    else if (name !== ANOTHER) act("choose", { what, name });
  };
  if (typing)
    return <Entry label="PROVIDER/NAME" autoFocus onEnter={choose} onBlur={() => setTyping(false)} />;
  return (
    <label className="picker">
      {what !== "model" && <span className="faint">{LABELS[what]}</span>}
      <select aria-label={LABELS[what]} value={chosen} onChange={(event) => choose(event.target.value)}>
        {[...new Set([...(known.includes(chosen) ? [] : [chosen]), ...known])].map((name) => (
          <option key={name} value={name} disabled={!name}>
            {name || "Choose a model"}
          </option>
        ))}
      </select>
    </label>
  );
}
