//! Reads the `instructions` and the `input` of a response.

use serde_json::json;

use super::tools::{FREE_INPUT, shown_name};
use crate::service::translation::{Dialogue, Field, Role, Turn, carried};
use crate::service::{Body, Result};

/// What OpenAI's servers did, in a chat that began there. The messages around it tell what came of it.
#[rustfmt::skip]
const HOSTED_ITEMS: &[&str] = &[
    "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call",
    "mcp_list_tools", "tool_search_call", "tool_search_output",
];

/// Tools that come as items are added to `tools`.
pub fn read<'a>(body: &'a Body, tools: &mut Vec<Field<'a>>) -> Result<Dialogue> {
    let mut dialogue = Dialogue::default();
    let (instructions, input) = (Field::of(body, "instructions"), Field::of(body, "input"));
    if let Some(text) = instructions.optional_text()?.filter(|text| !text.is_empty()) {
        dialogue.turn(Role::System, &instructions).say(text);
    }
    if let Some(text) = input.value.as_str() {
        dialogue.turn(Role::User, &input).say(text);
        return Ok(dialogue);
    }
    let items = input.items().ok().filter(|items| !items.is_empty());
    for item in &items.ok_or_else(|| input.fault("give a string, or a list of at least one item"))? {
        match item.kind(Some("message"))? {
            "additional_tools" => tools.extend(item.get("tools").items()?),
            kind if HOSTED_ITEMS.contains(&kind) => {}
            kind => add_item(&mut dialogue, kind, item)?,
        }
    }
    Ok(dialogue)
}

fn add_item(dialogue: &mut Dialogue, kind: &str, item: &Field) -> Result<()> {
    match kind {
        "message" => {
            let (role, content) = (item.get("role"), item.get("content"));
            let role = match role.text()? {
                "system" | "developer" => Role::System,
                "user" => Role::User,
                "assistant" => Role::Assistant,
                _ => return Err(role.fault("must be user, assistant, system or developer")),
            };
            add_content(dialogue.turn(role, item), &content, role == Role::System)?;
        }
        "reasoning" => {
            for text in reasoning(item)? {
                dialogue.turn(Role::Assistant, item).think(&text);
            }
        }
        "function_call" | "custom_tool_call" => {
            let name = shown_name(item.get("namespace").optional_text()?, item.get("name").text()?);
            let arguments = match kind {
                "function_call" => item.get("arguments").text()?.to_owned(),
                _ => json!({FREE_INPUT: item.get("input").text()?}).to_string(),
            };
            dialogue.turn(Role::Assistant, item).call(item.get("call_id").text()?, &name, &arguments);
        }
        "function_call_output" | "custom_tool_call_output" => {
            add_content(dialogue.result(item.get("call_id").text()?, item), &item.get("output"), true)?;
        }
        "item_reference" | "compaction" => return Err(item.unsupported("this server stores nothing; send the items")),
        _ => return Err(item.unsupported("give message, reasoning, function_call, custom_tool_call or their output")),
    }
    Ok(())
}

/// The fullest form of the reasoning that the client has kept.
fn reasoning(item: &Field) -> Result<Vec<String>> {
    let texts = |name| -> Result<Vec<String>> {
        item.get(name).items()?.iter().map(|part| part.get("text").text().map(str::to_owned)).collect()
    };
    let carried = item.get("encrypted_content").optional_text()?.and_then(carried::unpack);
    let forms = [texts("content")?, Vec::from_iter(carried), texts("summary")?];
    Ok(forms.into_iter().find(|form| !form.is_empty()).unwrap_or_default())
}

fn add_content(turn: &mut Turn, content: &Field, has_paragraphs: bool) -> Result<()> {
    if let Some(text) = content.value.as_str() {
        turn.say(text);
        return Ok(());
    }
    if !content.value.is_array() {
        return Err(content.fault("give a string or a list of parts"));
    }
    for part in &content.items()? {
        if has_paragraphs {
            turn.paragraph();
        }
        match part.kind(None)? {
            "input_text" | "output_text" | "text" => turn.say(part.get("text").text()?),
            "refusal" => turn.say(part.get("refusal").text()?),
            "input_image" => {
                let url = part.get("image_url").optional_text()?;
                turn.show(url.ok_or_else(|| part.fault("give an image_url; this server has no file_id"))?, part);
            }
            "input_file" => return Err(part.unsupported("send a PDF's or another file's text, or its pages as images")),
            _ => return Err(part.unsupported("give input_text, input_image or output_text")),
        }
    }
    Ok(())
}
