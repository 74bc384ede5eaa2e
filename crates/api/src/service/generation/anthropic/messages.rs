//! Reads Anthropic's `system` and `messages`.

use crate::service::translation::{Dialogue, Field, Role, Turn, carried};
use crate::service::{Body, Result};

pub fn read(body: &Body) -> Result<Dialogue> {
    let (mut dialogue, list) = (Dialogue::default(), Field::of(body, "messages"));
    add_system(&mut dialogue, &Field::of(body, "system"))?;
    let messages = list.items()?;
    if messages.is_empty() {
        return Err(list.fault("give at least one message"));
    }
    for message in &messages {
        let (role, content) = (message.get("role"), message.get("content"));
        match role.text()? {
            _ if content.value.is_null() => return Err(content.fault("missing; give a string or a list of blocks")),
            "system" => add_system(&mut dialogue, &content)?,
            "user" => add_user(&mut dialogue, message, &blocks(&content)?)?,
            "assistant" => add_assistant(dialogue.turn(Role::Assistant, message), &blocks(&content)?)?,
            _ => return Err(role.fault("must be user, assistant or system")),
        }
    }
    Ok(dialogue)
}

/// The blocks of a content, with their types. A string stands for a text block.
fn blocks<'a>(content: &Field<'a>) -> Result<Vec<(&'a str, Field<'a>)>> {
    if content.value.is_string() {
        return Ok(vec![("text", content.clone())]);
    }
    let blocks = content.items().map_err(|_| content.fault("must be a string or a list of blocks"))?;
    blocks.into_iter().map(|block| Ok((block.kind(None)?, block))).collect()
}

fn text_of<'a>(block: &Field<'a>) -> Result<&'a str> {
    block.value.as_str().map_or_else(|| block.get("text").text(), Ok)
}

fn add_system(dialogue: &mut Dialogue, content: &Field) -> Result<()> {
    for (kind, block) in blocks(content)? {
        let text = if kind == "text" { text_of(&block)? } else { Err(block.unsupported("give text"))? };
        if let text = without_billing_header(text)
            && !text.is_empty()
        {
            dialogue.turn(Role::System, content).say(text);
        }
    }
    Ok(())
}

/// Claude Code starts its prompt with `name=value;` pairs that change with each request, which would defeat the cache.
fn without_billing_header(text: &str) -> &str {
    let Some(mut rest) = text.strip_prefix("x-anthropic-billing-header:") else { return text };
    while let Some((pair, after)) = rest.trim_start().split_once(';')
        && pair.contains('=')
        && !pair.contains(char::is_whitespace)
    {
        rest = after;
    }
    rest.trim_start()
}

/// Templates want the results right after their calls, so they go before whatever else the user says.
fn add_user(dialogue: &mut Dialogue, message: &Field, content: &[(&str, Field)]) -> Result<()> {
    let (results, others): (Vec<_>, Vec<_>) = content.iter().partition(|(kind, _)| *kind == "tool_result");
    for (_, result) in &results {
        let turn = dialogue.result(result.get("tool_use_id").text()?, result);
        if result.get("is_error").flag()? == Some(true) {
            turn.say("Error: ");
        }
        for (index, (kind, block)) in blocks(&result.get("content"))?.iter().enumerate() {
            add_input(if index == 0 { &mut *turn } else { turn.paragraph() }, kind, block)?;
        }
    }
    if results.is_empty() || !others.is_empty() {
        let turn = dialogue.turn(Role::User, message);
        others.iter().try_for_each(|(kind, block)| add_input(turn, kind, block))?;
    }
    Ok(())
}

fn add_input(turn: &mut Turn, kind: &str, block: &Field) -> Result<()> {
    let source = block.get("source");
    match kind {
        "text" => turn.say(text_of(block)?),
        "image" => match source.kind(None)? {
            "base64" => turn.show(source.get("data").text()?, block),
            "url" => turn.show(source.get("url").text()?, block),
            _ => return Err(source.unsupported("send the image as base64")),
        },
        "document" => match source.kind(None)? {
            "text" => add_passage(turn, block, ["title", "context"], &source.get("data"))?,
            "content" => add_passage(turn, block, ["title", "context"], &source.get("content"))?,
            _ => {
                return Err(block.fault("a PDF or a stored file cannot be read; send its text, or its pages as images"));
            }
        },
        "search_result" => add_passage(turn, block, ["title", "source"], &block.get("content"))?,
        // All tools are shown from the start, so one that a search has found needs only its name.
        "tool_reference" => turn.say(block.get("tool_name").text()?),
        _ => return Err(block.unsupported("give text, image, document, search_result or tool_result")),
    }
    Ok(())
}

/// A text in paragraphs of its own, under those of the block's `headings` that it has.
fn add_passage(turn: &mut Turn, block: &Field, headings: [&str; 2], content: &Field) -> Result<()> {
    for heading in headings {
        turn.paragraph().say(block.get(heading).optional_text()?.unwrap_or_default());
    }
    blocks(content)?.iter().try_for_each(|(kind, block)| add_input(turn.paragraph(), kind, block))?;
    turn.paragraph();
    Ok(())
}

fn add_assistant(turn: &mut Turn, content: &[(&str, Field)]) -> Result<()> {
    for (kind, block) in content {
        match *kind {
            "text" => turn.say(text_of(block)?),
            "thinking" => match block.get("thinking").text()? {
                "" => {
                    turn.think(&block.get("signature").optional_text()?.and_then(carried::unpack).unwrap_or_default())
                }
                thinking => turn.think(thinking),
            },
            "tool_use" => {
                let input = block.get("input").object()?;
                let arguments = if input.is_null() { "{}".to_owned() } else { input.to_string() };
                turn.call(block.get("id").text()?, block.get("name").text()?, &arguments);
            }
            // What Anthropic's servers did or hid, in a chat that began there. The text around it tells what came of it.
            "redacted_thinking" | "server_tool_use" | "mcp_tool_use" => {}
            _ if kind.ends_with("_tool_result") => {}
            _ => return Err(block.unsupported("give text, thinking or tool_use")),
        }
    }
    Ok(())
}
