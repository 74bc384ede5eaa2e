//! A program that embeds the engine.

use std::io::{Read, Write};
use std::process::{Child, Stdio};

use chaski_glue::{CompletionRequest, LoadRequest, LoadResponse, Message, ResultRequest, ResultResponse};
use serde_json::{Value, json};

use crate::common::{Sandbox, expected, model};
use crate::serve::client::{assert_close, column, items};
use crate::serve::requests::{Reply, replies};

pub struct Glue {
    pub process: Child,
    pub sandbox: Sandbox,
}

/// What wllama's client sends when it is given no options.
pub fn loading(path: &str) -> LoadRequest {
    LoadRequest {
        model_paths: vec![path.into()],
        use_mmap: true,
        n_gpu_layers: 99999,
        n_ctx: 1024,
        n_threads: 1,
        log_level: Some(2),
        n_parallel: Some(1),
        kv_unified: Some(false),
        ..LoadRequest::default()
    }
}

pub fn strings(texts: &[&str]) -> Option<Vec<String>> {
    Some(texts.iter().map(|&text| text.into()).collect())
}

pub fn completion(body: &Value) -> CompletionRequest {
    CompletionRequest { is_chat: false, data_json: body.to_string(), files: Vec::new() }
}

pub fn chat(body: &Value) -> CompletionRequest {
    CompletionRequest { is_chat: true, ..completion(body) }
}

pub fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

#[track_caller]
pub fn assert_says(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} in {message:?}");
    let is_for_the_command = [" -c", " --", "server", "folder"].iter().any(|word| message.contains(word));
    assert!(!is_for_the_command, "{message}");
}

impl Glue {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&[&["glue"], flags].concat());
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { process, sandbox }
    }

    /// With one of the text fixtures loaded.
    pub fn with(fixture: &str) -> Self {
        let mut glue = Self::start();
        glue.load(loading(&model(fixture)));
        glue
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.process.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn send(&mut self, bytes: &[u8]) -> Message {
        self.write(&framed(bytes));
        let (output, mut len) = (self.process.stdout.as_mut().unwrap(), [0; 4]);
        output.read_exact(&mut len).unwrap();
        let mut answer = vec![0; u32::from_le_bytes(len) as usize];
        output.read_exact(&mut answer).unwrap();
        Message::decode(&answer).unwrap()
    }

    pub fn ask(&mut self, message: impl Into<Message>) -> Message {
        self.send(&message.into().encode())
    }

    /// Ends the input, and gives the exit code and standard error. No output may be left.
    pub fn end(self) -> (Option<i32>, String) {
        let output = self.process.wait_with_output().unwrap();
        assert_eq!(output.stdout, b"");
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    pub fn load(&mut self, request: LoadRequest) -> LoadResponse {
        match self.ask(request) {
            Message::LoadResponse(response) if response.success => response,
            other => panic!("{other:?}"),
        }
    }

    /// The answer is `erro_evt` with all these words.
    #[track_caller]
    pub fn refuses(&mut self, message: impl Into<Message>, words: &[&str]) {
        match self.ask(message) {
            Message::ErrorEvent(error) => assert_says(&error.message, words),
            other => panic!("{other:?} instead of {words:?}"),
        }
    }

    #[track_caller]
    pub fn begin(&mut self, request: impl Into<Message>) {
        let request = request.into();
        let (id, answer) = (request.id().replace("req", "res"), self.ask(request));
        assert!(answer.id() == id && answer.encode().ends_with(&[1, 0, 0, 0]), "{answer:?}");
    }

    #[track_caller]
    pub fn poll(&mut self) -> ResultResponse {
        match self.ask(ResultRequest {}) {
            Message::ResultResponse(response) if response.success => response,
            other => panic!("{other:?}"),
        }
    }

    /// Polls to the end, for the result or the chunks, or else the error.
    #[track_caller]
    pub fn finish(&mut self) -> Result<Vec<Value>, Value> {
        let mut outputs = Vec::new();
        loop {
            let ResultResponse { has_more, is_error, data_json, .. } = self.poll();
            match (!data_json.is_empty()).then(|| serde_json::from_str(&data_json).unwrap()) {
                Some(error) if is_error && !has_more => return Err(error),
                Some(Value::Array(chunks)) => outputs.extend(chunks),
                output => outputs.extend(output),
            }
            assert!(!is_error);
            if !has_more {
                return Ok(outputs);
            }
        }
    }

    #[track_caller]
    pub fn result(&mut self, request: impl Into<Message>) -> Value {
        self.begin(request);
        let [result] = self.finish().unwrap().try_into().unwrap();
        result
    }

    /// The one choice, streamed or not.
    #[track_caller]
    pub fn reply(&mut self, request: CompletionRequest) -> Reply {
        self.begin(request);
        let [reply] = replies(self.finish().unwrap()).try_into().unwrap();
        reply
    }

    /// The job ends with an error that has all these words.
    #[track_caller]
    pub fn fails(&mut self, request: impl Into<Message>, words: &[&str]) -> Value {
        self.begin(request);
        let error = self.finish().unwrap_err();
        assert_says(error["message"].as_str().unwrap(), words);
        error
    }

    /// The loaded model gives the tokens and logprobs that transformers gives for a text fixture.
    #[track_caller]
    pub fn assert_is(&mut self, fixture: &str) {
        let expected = expected(fixture);
        let (prompt, len) = (expected.prompt, expected.tokens.len());
        let body = json!({"prompt": prompt, "max_tokens": len, "temperature": 0, "ignore_eos": true, "logprobs": 1});
        let steps = Value::from(self.reply(completion(&body)).logprobs);
        assert_eq!(items(&column(&steps, "id")), expected.tokens, "{fixture}");
        let chosen = expected.tokens.iter().zip(&expected.top);
        let logprobs = chosen.map(|(token, top)| top.iter().find(|(id, _)| id == token).unwrap().1);
        assert_close(&column(&steps, "logprob"), &logprobs.collect(), 0.02, fixture);
    }
}
