//! Writes the TypeScript side of the declaration.

use std::{env, fs};

use crate::{Message, Schema};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../web/src/glue/messages.ts");
const COMMAND: &str = "CHASKI_REWRITE=1 cargo test -p chaski-glue typescript";

fn type_of(kind: &str) -> String {
    match kind {
        "bool" => "boolean".into(),
        "int" | "float" => "number".into(),
        "str" => "string".into(),
        "raw" => "Uint8Array".into(),
        array => type_of(array.strip_prefix("arr_").unwrap()) + "[]",
    }
}

fn interface(Schema { id, name, doc, fields }: &Schema) -> String {
    let fields = String::from_iter(fields.iter().map(|(field, kind, is_nullable)| match is_nullable {
        true => format!("  {field}?: {} | null | undefined;\n", type_of(kind.name)),
        false => format!("  {field}: {};\n", type_of(kind.name)),
    }));
    format!("/** {doc} */\nexport interface Glue{name} {{\n  _name: '{id}';\n{fields}}}\n\n")
}

fn entry(Schema { id, fields, .. }: &Schema) -> String {
    let rows = fields.iter().map(|(field, kind, is_nullable)| format!("['{field}', '{}', {is_nullable}]", kind.name));
    match fields.len() {
        0 | 1 => format!("  {id}: [{}],\n", String::from_iter(rows)),
        _ => format!("  {id}: [\n{}  ],\n", String::from_iter(rows.map(|row| format!("    {row},\n")))),
    }
}

fn module() -> String {
    let all = |part: fn(&Schema) -> String| String::from_iter(Message::SCHEMAS.iter().map(part));
    let (interfaces, union, entries) = (all(interface), all(|schema| format!("\n  | Glue{}", schema.name)), all(entry));
    format!(
        "// Generated from crates/glue/src/messages.rs by `{COMMAND}`.\n\n\
         {interfaces}\
         export type GlueMessage ={union};\n\n\
         /** Each message's fields in order: the name, the type, and whether it may be null. */\n\
         export const MESSAGES = {{\n{entries}}} as const;\n"
    )
}

#[test]
fn the_committed_module_is_current() {
    if env::var_os("CHASKI_REWRITE").is_some() {
        fs::write(PATH, module()).unwrap();
    }
    let committed = fs::read_to_string(PATH).unwrap();
    assert!(committed.lines().eq(module().lines()), "web/src/glue/messages.ts is stale; run `{COMMAND}`");
}
