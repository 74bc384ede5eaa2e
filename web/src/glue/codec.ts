// GLUE messages to bytes and back. `docs/glue.md` describes the format.

import { messageOf, WllamaError } from "../errors.js";
import { Reader, Writer } from "./bytes.js";
import { type GlueMessage, MESSAGES } from "./messages.js";

const MAGIC = "GLUE";
const VERSION = 1;
const ID_BYTES = 8;

/** The index of a type is its tag. */
const TYPES = [
  "null",
  ...["bool", "int", "float", "str", "raw"],
  ...["arr_bool", "arr_int", "arr_float", "arr_str", "arr_raw"],
];
const NULL_TAG = 0;
const ARRAY = "arr_";

type Field = readonly [name: string, type: string, isNullable: boolean];

interface Scalar<T> {
  expected: string;
  fits(value: unknown): value is T;
  write(writer: Writer, value: T): void;
  read(reader: Reader): T;
}

const utf8 = {
  encoder: new TextEncoder(),
  decoder: new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }),
};

const bool: Scalar<boolean> = {
  expected: "true or false",
  fits: (value) => typeof value === "boolean",
  write: (writer, value) => writer.u32(Number(value)),
  read(reader) {
    const value = reader.u32();
    if (value > 1) throw new Error(`${value} is neither true nor false`);
    return value === 1;
  },
};

const int: Scalar<number> = {
  expected: "a whole number from -2147483648 to 2147483647",
  fits: (value): value is number => typeof value === "number" && (value | 0) === value,
  write: (writer, value) => writer.u32(value >>> 0),
  read: (reader) => reader.u32() | 0,
};

const float: Scalar<number> = {
  expected: "a number that a 32-bit float can hold",
  fits: (value): value is number =>
    typeof value === "number" && Number.isFinite(Math.fround(value)) === Number.isFinite(value),
  write: (writer, value) => writer.f32(value),
  read: (reader) => reader.f32(),
};

const str: Scalar<string> = {
  expected: "a string",
  fits: (value) => typeof value === "string",
  write: (writer, value) => raw.write(writer, utf8.encoder.encode(value)),
  read(reader) {
    const bytes = raw.read(reader);
    try {
      return utf8.decoder.decode(bytes);
    } catch {
      throw new Error("it is not UTF-8");
    }
  },
};

const raw: Scalar<Uint8Array> = {
  expected: "a Uint8Array",
  fits: (value) => value instanceof Uint8Array,
  write(writer, value) {
    writer.u32(value.length);
    writer.bytes(value);
  },
  read: (reader) => reader.bytes(reader.u32()),
};

const SCALARS: Record<string, Scalar<unknown>> = { bool, int, float, str, raw };

/** Throws if a value does not fit its field. A nullable field may be absent. */
export function encode(message: GlueMessage): Uint8Array {
  const writer = new Writer();
  const values: Record<string, unknown> = { ...message };
  writer.bytes(utf8.encoder.encode(MAGIC));
  writer.u32(VERSION);
  writer.bytes(utf8.encoder.encode(message._name));
  for (const field of fieldsOf(message._name)) naming(field[0], () => writeField(writer, field, values[field[0]]));
  return writer.finish();
}

/** Throws unless the bytes are exactly one message. Its raw fields are views of them. */
export function decode(bytes: Uint8Array): GlueMessage {
  return naming("bad GLUE message", () => {
    const reader = new Reader(bytes);
    const word = (length: number) => String.fromCharCode(...reader.bytes(length));
    if (word(MAGIC.length) !== MAGIC) throw new Error(`it does not start with ${MAGIC}`);
    const version = reader.u32();
    if (version !== VERSION) throw new Error(`its version is ${version}, not ${VERSION}`);
    const _name = word(ID_BYTES);
    const entries = fieldsOf(_name).map((field) => [field[0], naming(field[0], () => readField(reader, field))]);
    if (reader.left > 0) throw new Error(`${reader.left} bytes follow its last field`);
    return { _name, ...Object.fromEntries(entries) } as GlueMessage;
  });
}

function fieldsOf(id: string): readonly Field[] {
  if (!Object.hasOwn(MESSAGES, id)) throw new WllamaError(`no message has the id ${JSON.stringify(id)}`);
  return MESSAGES[id as keyof typeof MESSAGES];
}

function scalarOf(type: string): Scalar<unknown> {
  return SCALARS[type.replace(ARRAY, "")]!;
}

function writeField(writer: Writer, [, type, isNullable]: Field, value: unknown): void {
  if (isNullable && (value === null || value === undefined)) return writer.u32(NULL_TAG);
  writer.u32(TYPES.indexOf(type));
  const scalar = scalarOf(type);
  if (!type.startsWith(ARRAY)) {
    if (!scalar.fits(value)) throw new Error(`must be ${scalar.expected}`);
    return scalar.write(writer, value);
  }
  if (!Array.isArray(value)) throw new Error("must be a list");
  writer.u32(value.length);
  for (const element of value) {
    if (!scalar.fits(element)) throw new Error(`each must be ${scalar.expected}`);
    scalar.write(writer, element);
  }
}

function readField(reader: Reader, [, type, isNullable]: Field): unknown {
  const tag = reader.u32();
  if (isNullable && tag === NULL_TAG) return null;
  if (TYPES[tag] !== type) throw new Error(`its tag is ${tag}, not the ${TYPES.indexOf(type)} of ${type}`);
  const scalar = scalarOf(type);
  if (!type.startsWith(ARRAY)) return scalar.read(reader);
  // Each element takes bytes, so a false count ends at the end of the message.
  const elements = [];
  for (let count = reader.u32(); count > 0; count--) elements.push(scalar.read(reader));
  return elements;
}

/** Puts `place` before the message of whatever `work` throws. */
function naming<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw new WllamaError(`${place}: ${messageOf(cause)}`);
  }
}
