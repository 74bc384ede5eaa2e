use chaski_text::Part;
use serde_json::json;

use super::output::{Output, Status};
use super::tools::Tool;
use crate::service::Arrival;

#[test]
fn each_item_is_added_grows_and_is_done_before_the_next() {
    let patch = Tool { name: "patch".into(), namespace: Some("files".into()), is_custom: true };
    let mut output = Output::new(&Arrival::default(), [("files__patch".to_owned(), patch)].into(), true);
    let call = |index, name: &str| Part::Call { index, id: format!("call{index}"), name: name.into() };
    let arguments = |index, json: &str| Part::Arguments { index, json: json.into() };
    let parts = [
        Part::Reasoning("H".into()),
        Part::Reasoning("m".into()),
        Part::Content("So".into()),
        call(0, "files__patch"),
        arguments(0, r#"{"input": "a\"#),
        arguments(0, r#"nb"}"#),
        call(1, "f"),
        arguments(1, r#"{"x"#),
    ];
    let mut events = Vec::new();
    parts.into_iter().for_each(|part| output.add(part, &mut events));
    output.close(Status::Incomplete, &mut events);

    let names = [
        "content_part.added reasoning_text.delta reasoning_text.delta reasoning_text.done content_part.done",
        "content_part.added output_text.delta output_text.done content_part.done",
        "custom_tool_call_input.delta custom_tool_call_input.delta custom_tool_call_input.done",
        "function_call_arguments.delta function_call_arguments.done",
    ];
    let items = json!(output.items());
    let groups = Vec::from_iter(events.chunk_by(|(_, a), (_, b)| a["output_index"] == b["output_index"]));
    assert_eq!(groups.len(), names.len());
    for (index, (group, names)) in groups.iter().zip(names).enumerate() {
        let found = Vec::from_iter(group.iter().map(|(name, _)| &**name)).join(" ");
        assert_eq!(found, format!("output_item.added {names} output_item.done"));
        assert_eq!(group[group.len() - 1].1, json!({"output_index": index, "item": items[index]}));
        assert!(group[1..group.len() - 1].iter().all(|(_, fields)| fields["item_id"] == items[index]["id"]));
    }
    let id = |prefix, index: usize| format!("{prefix}_{index:020}");
    let expected = json!([
        {
            "type": "reasoning", "id": id("rs", 0), "status": "completed", "summary": [],
            "content": [{"type": "reasoning_text", "text": "Hm"}], "encrypted_content": "Y2hhc2tpOkht",
        },
        {
            "type": "message", "id": id("msg", 1), "status": "completed", "role": "assistant",
            "content": [{"type": "output_text", "text": "So", "annotations": [], "logprobs": []}],
        },
        {
            "type": "custom_tool_call", "id": id("ctc", 2), "status": "completed", "call_id": "call0",
            "name": "patch", "namespace": "files", "input": "a\nb",
        },
        {
            "type": "function_call", "id": id("fc", 3), "status": "incomplete", "call_id": "call1", "name": "f",
            "arguments": r#"{"x"#,
        },
    ]);
    assert_eq!(items, expected);
}
