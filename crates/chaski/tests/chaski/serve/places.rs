//! A message that a template would refuse or drop in its place still reaches the model.

use serde_json::{Value, json};

use super::anthropic::serve_template;
use super::client::Client;

/// Writes each message that `condition` does not hold for, and does `loss` for the others.
fn template(condition: &str, loss: &str) -> String {
    let each = "{% for m in messages %}{% set before = messages[loop.index0 - 1].role if not loop.first else '' %}\
        {% if CONDITION %}LOSS{% else %}[{{ m.role }} {{ m.content }}{% for call in m.tool_calls or [] %}\
        <tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}]{% endif %}{% endfor %}";
    each.replace("CONDITION", condition).replace("LOSS", loss)
}

/// The messages have these roles, and say their numbers. `call` is the assistant's.
#[track_caller]
fn prompt(server: &Client, roles: &str) -> String {
    let call = json!({"id": "a", "function": {"name": "f", "arguments": "{}"}});
    let messages = roles.split(' ').enumerate().map(|(number, role)| match role {
        "call" => json!({"role": "assistant", "content": null, "tool_calls": [call]}),
        _ => json!({"role": role, "content": number.to_string()}),
    });
    let answer = server.post("/apply-template", &json!({"messages": Value::from_iter(messages)})).json();
    answer["prompt"].as_str().unwrap().replace(r#"<tool_call>{"name": "f", "arguments": {}}</tool_call>"#, "()")
}

#[test]
fn a_template_that_shows_every_message_gets_them_as_they_are() {
    let server = serve_template(&template("false", ""));
    assert_eq!(
        prompt(&server, "system system user user assistant call tool user system"),
        "[system 0][system 1][user 2][user 3][assistant 4][assistant ()][tool 6][user 7][system 8]"
    );
}

#[test]
fn a_message_changes_only_where_it_would_be_lost() {
    let cases = [
        (
            "m.role == 'system'",
            "system developer user assistant user user",
            "[user 0+1+2][assistant 3][user 4][user 5]",
        ),
        (
            "m.role == 'system' and not loop.first",
            "system developer user system assistant system",
            "[system 0+1][user 2+3][assistant 4][user 5]",
        ),
        (
            "m.role == before and m.role != 'tool'",
            "user user assistant call tool tool user",
            "[user 0+1][assistant 2()][tool 4][tool 5][user 6]",
        ),
        (
            "m.role == 'user' and before == 'tool'",
            "user call tool tool user user",
            "[user 0][assistant ()][tool 2][tool 3+4+5]",
        ),
    ];
    for (condition, roles, expected) in cases {
        for loss in ["", "{{ raise_exception('not here') }}"] {
            let found = prompt(&serve_template(&template(condition, loss)), roles);
            assert_eq!(found, expected.replace('+', "\n\n"), "{condition} {loss}");
        }
    }
}

#[test]
fn a_template_that_fails_on_a_plain_chat_is_not_second_guessed() {
    let server =
        serve_template(&template("loop.first and m.role != 'system'", "{{ raise_exception('system first') }}"));
    assert_eq!(prompt(&server, "system user user system"), "[system 0][user 1][user 2][system 3]");
}
