/** The types that the generated code is written in. */

import type { Content } from "./generated/types.ts";

/** Open-ended data, as plain values. An integer that a number cannot hold exactly is a bigint. */
// biome-ignore lint/suspicious/noExplicitAny: as from JSON.parse, its shape is the reader's to know
export type Json = any;

/** Exactly one of the cases, with its name under `Tag`. */
export type OneOf<Tag extends string, Cases> = {
  [Name in keyof Cases]: Record<Tag, Name> &
    Pick<Cases, Name> & { [Other in Exclude<keyof Cases, Name>]?: undefined };
}[keyof Cases];

/** Content, in which a string stands for a text block. */
export type Contents = string | readonly (string | Init<Content>)[];

/** A message as an extension writes it: any field may be left out. */
export type Init<T> = unknown extends T
  ? Json
  : T extends Content[]
    ? Contents
    : T extends (infer Item)[]
      ? readonly Init<Item>[]
      : T extends Uint8Array
        ? Uint8Array
        : T extends object
          ? { [Key in keyof T]?: Init<T[Key]> }
          : T;

export type Awaitable<T> = T | PromiseLike<T>;

/** `note` is a case's oneof, or else the field's effect. */
export type FieldRow = [
  name: string,
  number: number,
  type: string,
  shape: "always" | "optional" | "case" | "list" | "map",
  note?: string,
];

/** `positional` is how many of the request's first fields may be given as arguments. */
export type MethodRow = [path: string, request: string, response: string, positional: number];
