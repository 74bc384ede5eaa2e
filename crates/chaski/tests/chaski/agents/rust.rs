//! The Rust API.

use chaski::{ErrorKind, FinishReason, LoadOptions, Message, Model, ReplyOptions, Tool, ToolChoice};

use super::*;

fn model() -> Model {
    Model::load(sandbox(TEMPLATE).path("agent.gguf"), &LoadOptions::new().threads(1).context_size(2048)).unwrap()
}

fn calling() -> ReplyOptions {
    let options = ReplyOptions::new().tool(Tool::new("weather", "Today's.", weather_schema()).unwrap()).max_tokens(600);
    options.tool_choice(ToolChoice::Named("weather".into())).temperature(0.8).seed(1)
}

#[test]
fn a_round_trip_has_reasoning_a_call_and_its_result() {
    let (model, mut chat) = (model(), vec![Message::user("Hi")]);
    let options = calling().thinking(true).reasoning_budget(5).reasoning_budget_message(" Enough.");
    let reply = model.chat(&chat, &options).unwrap();
    let [call] = &reply.tool_calls[..] else { panic!("{reply:?}") };
    assert!(reply.reasoning.ends_with("Enough.") && reply.text.is_empty(), "{reply:?}");
    assert_eq!(reply.finish_reason, FinishReason::ToolCalls);
    assert_is_valid(&call.name, &call.arguments);

    let deltas = Vec::from_iter(model.stream(&chat, &options).unwrap().map(Result::unwrap));
    assert_eq!(String::from_iter(deltas.iter().map(|delta| &*delta.reasoning)), reply.reasoning);
    let pieces = Vec::from_iter(deltas.iter().flat_map(|delta| &delta.tool_calls));
    assert!(pieces.len() > 3 && pieces.iter().all(|piece| piece.index == 0 && piece.call.name == "weather"));
    assert_eq!(String::from_iter(pieces.iter().map(|piece| &*piece.call.arguments)), call.arguments);

    chat.extend([Message::from(&reply), Message::tool_result(call, "Rain")]);
    let sent = json!({"tools": [{"type": "function", "function": {"name": "weather", "description": "Today's.", "parameters": weather_schema()}}],
        "max_tokens": 8, "temperature": 0, "messages": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "reasoning_content": reply.reasoning, "tool_calls": [{"function": {"name": "weather", "arguments": call.arguments}}]},
        {"role": "tool", "content": "Rain"},
    ]});
    let next = model.chat(&chat, &calling().tool_choice(ToolChoice::Auto).temperature(0.0).max_tokens(8)).unwrap();
    let served = server("").post(CHAT, &sent).json();
    assert_eq!(served["usage"]["prompt_tokens"], next.usage.prompt_tokens);
    assert_eq!(Said::of([served]).content, next.text);
}

#[test]
fn a_schema_holds_the_text_after_reasoning() {
    let options =
        ReplyOptions::new().json_schema(weather_schema()).unwrap().reasoning_effort("low").reasoning_budget(3);
    let (model, question) = (model(), [Message::user("Hi")]);
    let reply = model.chat(&question, &options).unwrap();
    assert_is_valid("weather", &reply.text);
    let whole = model.chat(&question, &options.clone().reasoning_in_text(true)).unwrap();
    assert!(whole.reasoning.is_empty() && whole.text.contains("</think>") && whole.text.ends_with(&reply.text));
    assert_is_valid("weather", &model.stream_completion("Hi", &options).unwrap().into_reply().unwrap().text);
}

#[test]
fn bad_tools_are_invalid_input() {
    assert_eq!(Tool::new("f", "", "{").unwrap_err().kind(), ErrorKind::InvalidInput);
    let error =
        model().chat(&[Message::user("Hi")], &calling().tool_choice(ToolChoice::Named("g".into()))).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("\"g\""), "{error}");
}
