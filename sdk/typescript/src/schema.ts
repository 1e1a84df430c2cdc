/** A tool's schema: JSON Schema, which TypeBox's are too, or a Standard Schema such as zod's. */

import { ToolError } from "./errors.ts";
import type { Awaitable, Json } from "./shapes.ts";

interface Standard {
  vendor: string;
  validate(value: unknown): Awaitable<{ value?: unknown; issues?: { message: string; path?: Json[] }[] }>;
  jsonSchema?: { input(options: object): object };
}

/** The type of the arguments that a schema describes. */
export type Arguments<Schema> = Schema extends {
  "~standard": { types?: { output: infer Output } | undefined };
}
  ? Output
  : Schema extends { static: infer Static }
    ? Static
    : Described<Schema>;

type Described<S> = S extends { const: infer Value }
  ? Value
  : S extends { enum: readonly (infer Value)[] }
    ? Value
    : S extends { anyOf: readonly (infer Case)[] } | { oneOf: readonly (infer Case)[] }
      ? Described<Case>
      : S extends { type: infer Name }
        ? Named<Name extends readonly (infer Each)[] ? Each : Name, S>
        : Json;

type Named<Name, S> = Name extends "object"
  ? S extends { properties: infer Properties }
    ? Fields<Properties, S extends { required: readonly (infer Key)[] } ? Key : never>
    : Record<string, Json>
  : Name extends "array"
    ? (S extends { items: infer Item } ? Described<Item> : Json)[]
    : Name extends "integer"
      ? number | (S extends { format: "int64" | "uint64" } ? bigint : never)
      : Name extends keyof Scalars
        ? Scalars[Name]
        : Json;

type Scalars = { string: string; number: number; boolean: boolean; null: null };

type Fields<Properties, Needed> = {
  -readonly [Key in keyof Properties as Key extends Needed ? Key : never]: Described<Properties[Key]>;
} & { -readonly [Key in keyof Properties as Key extends Needed ? never : Key]?: Described<Properties[Key]> };

// zod has no JSON Schema for a bigint, which is how a 64-bit integer arrives.
const ZOD_OPTIONS = {
  unrepresentable: "any",
  override({ zodSchema, jsonSchema }: Json) {
    if (zodSchema._zod.def.type === "bigint") jsonSchema.type = "integer";
  },
};

/** The JSON Schema, which the host checks calls against, and the library's own parsing, if it has any. */
export function readSchema(schema: Json): { json: object; parse(input: unknown): Promise<unknown> } {
  const standard: Standard | undefined = schema?.["~standard"];
  let json = schema;
  if (standard?.jsonSchema) {
    const libraryOptions = standard.vendor === "zod" ? ZOD_OPTIONS : undefined;
    json = { ...standard.jsonSchema.input({ target: "draft-2020-12", libraryOptions }), $schema: undefined };
  } else if (standard && standard.vendor !== "typebox") {
    throw new TypeError(`this ${standard.vendor} cannot write JSON Schema. Update it (zod can from 4.2).`);
  }
  if (json?.type !== "object") {
    throw new TypeError('inputSchema must describe an object, as z.object({…}) and { type: "object" } do.');
  }
  return {
    json,
    async parse(input) {
      if (!standard) return input;
      const { value, issues } = await standard.validate(input);
      if (!issues) return value;
      const place = (path: Json[] = []) => path.map((step) => String(step?.key ?? step)).join(".");
      const lines = issues.map(({ path, message }) => `${place(path) || "arguments"}: ${message}`);
      throw new ToolError(`Invalid arguments. ${lines.join("; ")}`);
    },
  };
}
