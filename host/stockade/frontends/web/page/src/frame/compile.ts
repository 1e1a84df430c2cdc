/** Turns an extension's text into components and libraries. */
import * as React from "react";
import * as jsxRuntime from "react/jsx-runtime";
import * as ReactDOM from "react-dom";
import * as client from "react-dom/client";
import { transform } from "sucrase";
import type { Props } from "../components/bridge.ts";

export type Drawn = React.ComponentType<Props>;

const SHARED: Props = {
  react: React,
  "react/jsx-runtime": jsxRuntime,
  "react/jsx-dev-runtime": { ...jsxRuntime, jsxDEV: jsxRuntime.jsx },
  "react-dom": ReactDOM,
  "react-dom/client": client,
};
const compiled = new Map<string, Drawn>();

/** The same source gives the same component, so that its state outlives a change to the others. */
export function compile(source: string): Drawn {
  const known = compiled.get(source);
  if (known) return known;
  let code: string;
  try {
    const text = source.replace(/^\uFEFF/, "").replace(/^\s*export\s+default\s/, "");
    const options = { production: true, disableESTransforms: true };
    code = transform(`(${text.trimEnd().replace(/;$/, "")}\n)`, {
      ...options,
      transforms: ["jsx", "typescript"],
    }).code;
  } catch (error) {
    throw new Error(`The JSX does not compile: ${(error as Error).message}`);
  }
  const made = new Function("React", `"use strict"; return ${code}`)(React);
  if (typeof made !== "function" && !(made?.$$typeof && !React.isValidElement(made)))
    throw new Error("The JSX must be a function, such as (props) => <b>Hello</b>.");
  compiled.set(source, made);
  return made;
}

/** `bundle` is one CommonJS module, which shares this frame's React. */
export function loadLibraries(bundle: string): Props {
  const module = { exports: {} };
  const require = (name: string) => {
    if (!Object.hasOwn(SHARED, name)) throw new Error(`A library needs ${name}, which a browser lacks.`);
    return SHARED[name];
  };
  new Function("module", "exports", "require", bundle)(module, module.exports, require);
  return module.exports;
}
