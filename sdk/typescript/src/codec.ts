/** Converts between the protocol's bytes and plain objects, by the generated tables. */

import protobuf from "protobufjs/minimal.js";
import { isPlainObject, kindOf, nearest } from "./errors.ts";
import { ENUMS, MESSAGES } from "./generated/tables.ts";
import { parseJson, stringifyJson, wellFormed } from "./json.ts";
import type { FieldRow, Json } from "./shapes.ts";

const DELIMITED = 2;
const ZEROS: Record<string, unknown> = { string: "", bytes: new Uint8Array(), bool: false };

export function fieldsOf(type: string): FieldRow[] {
  const fields = MESSAGES[type];
  if (!fields) throw new TypeError(`The protocol has no message ${type}.`);
  return fields;
}

export function fieldOf(type: string, name: string | undefined): FieldRow | undefined {
  return fieldsOf(type).find(([each]) => each === name);
}

/** Leaves unset the fields that are undefined. A wrong value throws a TypeError that names its field. */
export function encode(type: string, value: unknown): Buffer {
  const writer = protobuf.Writer.create();
  writeMessage(writer, type, fieldsOf(type), value);
  return writer.finish() as Buffer;
}

/** A History stays as it is on the wire, because only a mirror can complete it. */
export function decode(type: string, data: Uint8Array): Json {
  return readMessage(protobuf.Reader.create(data), fieldsOf(type), data.length);
}

function wireType(type: string): number {
  if (type === "string" || type === "bytes" || type in MESSAGES) return DELIMITED;
  return /^(double|s?fixed64)$/.test(type) ? 1 : /^(float|s?fixed32)$/.test(type) ? 5 : 0;
}

function entryFields(type: string): FieldRow[] {
  return [
    ["key", 1, "string", "always"],
    ["value", 2, type, "always"],
  ];
}

function expected(where: string, what: string, value: unknown): TypeError {
  return new TypeError(`${where}: expected ${what}, not ${kindOf(value)}.`);
}

function writeMessage(writer: protobuf.Writer, type: string, fields: FieldRow[], message: unknown): void {
  if (!isPlainObject(message)) throw expected(type, "an object", message);
  const cases = new Map<string | undefined, string>();
  for (const [name, value] of Object.entries(message)) {
    const field = fields.find(([each]) => each === name);
    if (!field) {
      if (fields.some(([, , , shape, oneof]) => shape === "case" && oneof === name)) continue;
      const known = fields.map(([each]) => each);
      throw new TypeError(`${type} has no field "${name}". ${nearest(name, known)}`);
    }
    if (value === undefined || (value === null && field[2] !== "Json")) continue;
    if (field[3] === "always" && !(field[2] in MESSAGES) && value === zero(field)) continue;
    if (field[3] === "case") {
      if (cases.has(field[4]))
        throw new TypeError(`${type}: give ${cases.get(field[4])} or ${name}, not both.`);
      cases.set(field[4], name);
    }
    writeField(writer, `${type}.${name}`, field, value);
  }
}

function writeField(writer: protobuf.Writer, where: string, field: FieldRow, value: unknown): void {
  const [, number, type, shape] = field;
  if (shape === "map") {
    if (!isPlainObject(value)) throw expected(where, "an object", value);
    for (const [key, item] of Object.entries(value).filter(([, each]) => each !== undefined)) {
      writeMessage(writer.uint32((number << 3) | DELIMITED).fork(), where, entryFields(type), {
        key,
        value: item,
      });
      writer.ldelim();
    }
    return;
  }
  const items = shape !== "list" || (type === "Content" && typeof value === "string") ? [value] : value;
  if (!Array.isArray(items)) throw expected(where, "an array", value);
  for (const item of items) writeValue(writer.uint32((number << 3) | wireType(type)), where, type, item);
}

function writeValue(writer: protobuf.Writer, where: string, type: string, value: unknown): void {
  const literals = ENUMS[type];
  if (type in MESSAGES) {
    const text = type === "Json" ? stringifyJson(value) : type === "Content" ? value : undefined;
    writeMessage(writer.fork(), type, fieldsOf(type), typeof text === "string" ? { text } : value);
    writer.ldelim();
  } else if (literals) {
    if (typeof value !== "string" || !Object.hasOwn(literals, value)) {
      const hint = nearest(String(value), Object.keys(literals));
      throw new TypeError(`${where}: "${String(value)}" is not a ${type}. ${hint}`);
    }
    writer.int32(literals[value] as number);
  } else if (type === "string") {
    if (typeof value !== "string") throw expected(where, "a string", value);
    writer.string(wellFormed(value));
  } else if (type === "bytes") {
    if (!(value instanceof Uint8Array)) throw expected(where, "a Uint8Array", value);
    writer.bytes(value);
  } else if (type === "bool") {
    if (typeof value !== "boolean") throw expected(where, "a boolean", value);
    writer.bool(value);
  } else if (type === "double" || type === "float") {
    if (typeof value !== "number") throw expected(where, "a number", value);
    writer[type](value);
  } else {
    writeInteger(writer, where, type, value);
  }
}

function writeInteger(writer: protobuf.Writer, where: string, type: string, value: unknown): void {
  if (typeof value !== "bigint" && !Number.isInteger(value)) throw expected(where, "an integer", value);
  const whole = BigInt(value as number | bigint);
  const bits = type.endsWith("64") ? 64 : 32;
  if (whole !== (/^[uf]/.test(type) ? BigInt.asUintN(bits, whole) : BigInt.asIntN(bits, whole))) {
    throw new TypeError(`${where}: ${whole} does not fit in ${type}.`);
  }
  const halves = { low: Number(BigInt.asIntN(32, whole)), high: Number(whole >> 32n), unsigned: false };
  if (bits === 64) writer[type as "int64"](halves);
  else writer[type as "int32"](Number(whole));
}

function zero([, , type, shape]: FieldRow): unknown {
  if (shape === "list") return [];
  if (shape === "map") return {};
  if (type === "Json" || type === "History" || type in ENUMS) return undefined;
  return type in MESSAGES ? decode(type, new Uint8Array()) : (ZEROS[type] ?? 0);
}

function readMessage(reader: protobuf.Reader, fields: FieldRow[], end: number): Json {
  const message: Json = {};
  while (reader.pos < end) {
    const tag = reader.uint32();
    const field = fields.find(([, number]) => number === tag >>> 3);
    if (!field) {
      reader.skipType(tag & 7);
      continue;
    }
    const [name, , type, shape, oneof] = field;
    if (shape === "map") {
      const { key, value } = readMessage(reader, entryFields(type), reader.uint32() + reader.pos);
      message[name] = { ...message[name], [key]: value };
    } else if (shape === "list") {
      const packedEnd = (tag & 7) === wireType(type) ? undefined : reader.uint32() + reader.pos;
      message[name] ??= [];
      if (packedEnd === undefined) message[name].push(readValue(reader, type));
      else while (reader.pos < packedEnd) message[name].push(readValue(reader, type));
    } else {
      if (shape === "case") message[oneof as string] = name;
      message[name] = readValue(reader, type);
    }
  }
  for (const field of fields) {
    if (field[0] in message || field[3] === "optional" || field[3] === "case") continue;
    const value = zero(field);
    if (value !== undefined) message[field[0]] = value;
  }
  return message;
}

function readValue(reader: protobuf.Reader, type: string): unknown {
  if (type in MESSAGES) {
    const message = readMessage(reader, fieldsOf(type), reader.uint32() + reader.pos);
    return type !== "Json" ? message : message.text ? parseJson(message.text) : undefined;
  }
  const literals = ENUMS[type];
  if (literals) {
    const number = reader.int32();
    return Object.keys(literals).find((name) => literals[name] === number);
  }
  if (!type.endsWith("64")) return reader[type as "string"]();
  const whole = BigInt(reader[type as "int64"]().toString());
  return Number.isSafeInteger(Number(whole)) ? Number(whole) : whole;
}
