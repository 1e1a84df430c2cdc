/** `props.icons`. Each icon exists at once, and its set is fetched when the first of them is drawn. */
import { type ComponentType, useSyncExternalStore } from "react";
import { GenIcon, IconBase, type IconBaseProps } from "react-icons/lib";
import names from "./icon-sets.json";

type Icon = ComponentType<IconBaseProps>;
type Define = (module: { exports: Record<string, Icon> }, require: () => unknown) => void;

const loaded = new Map<string, Record<string, Icon> | undefined>();
const listeners = new Set<() => void>();

Object.assign(window, {
  defineIcons(set: string, define: Define) {
    const module = { exports: {} };
    define(module, () => ({ GenIcon }));
    loaded.set(set, module.exports);
    for (const listener of listeners) listener();
  },
});

function lazyIcon(set: string, name: string): Icon {
  function subscribe(listener: () => void) {
    if (!loaded.has(set)) {
      loaded.set(set, undefined);
      document.head.append(Object.assign(document.createElement("script"), { src: `icons/${set}.js` }));
    }
    listeners.add(listener);
    return () => listeners.delete(listener);
  }
  return (props) => {
    const icons = useSyncExternalStore(subscribe, () => loaded.get(set));
    const Real = icons ? icons[name] : IconBase;
    if (!Real) throw new Error(`There is no icon named ${name} in icons.${set}.`);
    return <Real {...props} />;
  };
}

function lazySet(set: string): Record<string, Icon> {
  return new Proxy<Record<string, Icon>>(
    {},
    {
      get(made, name) {
        if (typeof name !== "string" || !/^[A-Z]/.test(name)) return undefined;
        made[name] ??= lazyIcon(set, name);
        return made[name];
      },
    },
  );
}

export const icons = Object.fromEntries(names.map((set) => [set, lazySet(set)]));
