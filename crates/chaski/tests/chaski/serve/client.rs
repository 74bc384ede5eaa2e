//! Requests and answers.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request, Response};
use ureq::{Agent, AsSendBody, Body};

use super::process::wait_until;

/// It only turns a test that would hang into one that fails.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub const RUNNING: &str = "llamacpp:requests_processing";
pub const QUEUED: &str = "llamacpp:requests_deferred";
pub const PROMPT_TOKENS: &str = "llamacpp:prompt_tokens_total";
pub const REPLY_TOKENS: &str = "llamacpp:tokens_predicted_total";
pub const CACHE_IN_USE: &str = "chaski:kv_used_bytes";

#[derive(Clone)]
pub struct Client {
    pub url: String,
    agent: Agent,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub text: String,
    headers: HeaderMap,
    /// Whether an error's `code` is OpenAI's word, and not the status.
    has_named_codes: bool,
}

impl Client {
    pub fn new(url: &str) -> Self {
        let config = Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
        Self { url: url.to_owned(), agent: config.timeout_global(Some(PATIENCE)).build().new_agent() }
    }

    /// The host and the port.
    pub fn address(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    fn open(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl AsSendBody) -> Response<Body> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        self.agent.run(request.body(body).unwrap()).unwrap()
    }

    /// Every answer must be valid UTF-8.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl AsSendBody) -> Answer {
        let (head, body) = self.open(method, path, headers, body).into_parts();
        let text = std::io::read_to_string(body.into_reader()).unwrap();
        let has_named_codes = path.ends_with("/responses") || path.ends_with("/responses/input_tokens");
        Answer { status: head.status.as_u16(), text, headers: head.headers, has_named_codes }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], ())
    }

    pub fn post(&self, path: &str, body: &Value) -> Answer {
        self.send("POST", path, &[("content-type", "application/json")], body.to_string())
    }

    /// The chunks of a stream as they come. Dropping them closes the connection.
    pub fn stream(&self, path: &str, body: &Value) -> impl Iterator<Item = Value> + Send + use<> {
        let response = self.open("POST", path, &[], with(body, json!({"stream": true})).to_string());
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        chunks(BufReader::new(response.into_body().into_reader()))
    }

    /// The events of a whole stream, each of which must be named after its `type`.
    #[track_caller]
    pub fn events(&self, path: &str, body: &Value) -> Vec<Value> {
        let Answer { status, text, .. } = self.post(path, &with(body, json!({"stream": true})));
        assert_eq!(status, 200, "{text}");
        let events = Vec::from_iter(chunks(text.as_bytes()));
        let names = text.lines().filter_map(|line| line.strip_prefix("event: "));
        assert_eq!(Value::from_iter(names), column(&json!(events), "type"));
        assert!(!text.contains("data: [DONE]"));
        events
    }

    /// Sends a request and reads nothing. The client leaves when the connection is dropped.
    pub fn start(&self, path: &str, body: &Value) -> TcpStream {
        let (host, body) = (self.address(), body.to_string());
        let mut connection = TcpStream::connect(host).unwrap();
        let request = format!("POST {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        connection.write_all(request.as_bytes()).unwrap();
        connection
    }

    pub fn tokenize(&self, request: Value) -> Vec<u32> {
        serde_json::from_value(self.post("/tokenize", &request).json()["tokens"].take()).unwrap()
    }

    /// All are of one moment.
    pub fn metrics(&self) -> BTreeMap<String, f64> {
        let text = self.get("/metrics").text;
        let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
        samples.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect()
    }

    pub fn metric(&self, name: &str) -> usize {
        self.metrics()[name] as usize
    }

    #[track_caller]
    pub fn wait_for(&self, metric: &str, value: usize) {
        wait_until(&format!("{metric} to be {value}"), || self.metric(metric) == value);
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The body of a success.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.body()
    }

    /// The answer is an error in OpenAI's shape, with one line that has all these words. Returns its details.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &[&str]) -> Value {
        assert_eq!(self.status, status, "expected {words:?}, not {:.1000}", self.text);
        let error = self.body()["error"].take();
        let has_code = match &error["code"] {
            Value::Null | Value::String(_) => self.has_named_codes && error.get("code").is_some(),
            code => !self.has_named_codes && code == status,
        };
        assert!(has_code && error["type"].is_string() && error.get("param").is_some(), "{error}");
        let message = error["message"].as_str().unwrap();
        assert!(message.lines().count() == 1 && message.len() < 2000, "{message:.2000}");
        assert!(words.iter().all(|word| message.contains(word)), "{words:?} in {message:?}");
        error
    }

    /// The same in Anthropic's shape, with this type. Returns its message.
    #[track_caller]
    pub fn refused_as(&self, status: u16, kind: &str, words: &[&str]) -> String {
        assert_eq!(self.status, status, "expected {words:?}, not {:.1000}", self.text);
        let body = self.body();
        let message = body["error"]["message"].as_str().unwrap();
        assert_eq!(body, json!({"type": "error", "error": {"type": kind, "message": message}}));
        assert!(message.lines().count() == 1 && message.len() < 2000, "{message:.2000}");
        assert!(words.iter().all(|word| message.contains(word)), "{words:?} in {message:?}");
        message.to_owned()
    }

    #[track_caller]
    fn body(&self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json; charset=utf-8"));
        serde_json::from_str(&self.text).unwrap()
    }
}

/// The JSON of server-sent events.
pub fn chunks(events: impl BufRead) -> impl Iterator<Item = Value> {
    let data = events.lines().filter_map(|line| Some(line.unwrap().strip_prefix("data: ")?.to_owned()));
    data.filter(|data| data != "[DONE]").map(|data| serde_json::from_str(&data).unwrap())
}

/// An object with further fields.
pub fn with(object: &Value, fields: Value) -> Value {
    let fields = [object, &fields].into_iter().flat_map(|object| object.as_object().unwrap().clone());
    Value::Object(fields.collect())
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

/// One field of each item.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Value {
    items(list).iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
pub fn numbers(list: &Value) -> Vec<f64> {
    items(list).iter().map(|number| number.as_f64().unwrap()).collect()
}

#[track_caller]
pub fn assert_close(found: &Value, expected: &Value, tolerance: f64, label: &str) {
    let (found, expected) = (numbers(found), numbers(expected));
    assert_eq!(found.len(), expected.len(), "{label}");
    let worst = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    println!("{label}: largest error {worst:.6}");
    assert!(worst <= tolerance, "{label}: {worst}");
}
