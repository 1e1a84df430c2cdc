/** What Pi's own packages get for two imports that they seldom use, and that take a second to load. */

import type { Json } from "stockade-sdk";
import { piFile, typebox } from "./modules.ts";

function onFirstUse(make: () => Json): Json {
  let made: Json;
  const get = (_: object, name: string) => {
    made ??= make();
    return typeof made[name] === "function" ? made[name].bind(made) : made[name];
  };
  return new Proxy({}, { get });
}

export const { Type } = typebox;

export const Compile = (schema: Json) => onFirstUse(() => piFile("typebox/compile").Compile(schema));
