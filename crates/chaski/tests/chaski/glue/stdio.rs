//! Frames, bad messages, logs and the op tests.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use chaski_glue::{LoadRequest, LoadResponse, Message, OpTestRequest, OpTestResponse, ResultRequest};
use serde_json::json;

use super::client::{Glue, assert_says, chat, completion, framed, loading, strings};
use crate::common::{model, output_of};
use crate::serve::requests::request;

#[test]
fn it_ends_quietly_with_its_input() {
    assert_eq!(Glue::start().end(), (Some(0), String::new()));
}

#[test]
fn input_that_ends_inside_a_message_is_an_error() {
    let cases: [(&[u8], _); 3] = [
        (&[16, 0], "inside a length"),
        (&framed(&[0; 16])[..9], "after 5 of a message's 16 bytes"),
        (&[0xff; 7], "after 3 of a message's 4294967295 bytes"),
    ];
    for (bytes, cause) in cases {
        let mut glue = Glue::start();
        glue.write(bytes);
        let (code, error) = glue.end();
        assert!(code == Some(1) && error.lines().count() == 1 && error.contains(cause), "{error}");
    }
}

#[test]
fn a_bad_message_disturbs_not_even_a_running_job() {
    let (mut glue, request) = (Glue::with("qwen3"), completion(&request(json!({}))));
    let alone = glue.result(request.clone());
    glue.begin(request);
    glue.poll();
    for (bytes, cause) in
        [(&b""[..], "0 bytes"), (b"{\"prompt\": 1234}", "GLUE"), (b"GLUE\x01\0\0\0cmpl_req", "is_chat")]
    {
        let Message::ErrorEvent(error) = glue.send(bytes) else { panic!("{bytes:?} was taken") };
        assert_says(&error.message, &[cause]);
    }
    glue.refuses(LoadResponse::default(), &["load_res is an answer"]);
    assert_eq!(glue.finish().unwrap()[0]["choices"], alone["choices"]);
    assert_eq!(glue.end().0, Some(0));
}

#[test]
fn a_job_needs_a_model_and_a_poll_needs_a_job() {
    let mut glue = Glue::start();
    glue.refuses(completion(&request(json!({}))), &["no model", "load_req"]);
    glue.refuses(ResultRequest {}, &["no model"]);
    glue.load(loading(&model("qwen3")));
    glue.refuses(ResultRequest {}, &["no job"]);
    glue.assert_is("qwen3");
    glue.refuses(ResultRequest {}, &["no job"]);
}

#[test]
fn log_level_says_how_much_is_logged() {
    for (level, informs, warns) in
        [(None, false, true), (Some(2), true, true), (Some(3), false, true), (Some(9999), false, false)]
    {
        let mut glue = Glue::start();
        glue.load(LoadRequest { log_level: level, n_ctx: 8192, ..loading(&model("qwen3")) });
        let log = glue.end().1;
        assert_eq!((log.contains("loaded the model"), log.contains("may ramble")), (informs, warns), "{level:?}");
    }
}

#[test]
fn the_op_tests_give_their_exit_code_and_show_their_table_on_standard_error() {
    let mut glue = Glue::start();
    for (args, retcode) in [(["test-backend-ops", "-o", "ADD"], 0), (["test-backend-ops", "--device", "abacus"], 1)] {
        let answer = glue.ask(OpTestRequest { args: strings(&args).unwrap() });
        assert_eq!(answer, OpTestResponse { retcode, success: retcode == 0 }.into());
    }
    let log = glue.end().1;
    assert!(log.contains("passed") && log.contains("\"abacus\" is missing"), "{log}");
}

#[test]
#[ignore = "needs Python"]
fn the_example_in_the_docs_streams_a_chat() {
    let docs = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/glue.md")).unwrap();
    let example = docs.split_once("```python").unwrap().1.split_once("```").unwrap().0;
    let mut python = Command::new(env::var_os("CHASKI_PYTHON").expect("CHASKI_PYTHON names a Python"));
    let folder = Path::new(env!("CARGO_BIN_EXE_chaski")).parent().unwrap();
    python.args(["-X", "utf8", "-", &model("qwen3"), "Hello"]).env("PATH", folder);
    let body = request(json!({"temperature": 0, "max_tokens": 64, "ignore_eos": false}));
    assert_eq!(output_of(&mut python, example).text(), Glue::with("qwen3").reply(chat(&body)).text);
}
