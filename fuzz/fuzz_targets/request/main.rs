//! Every route's body, from parsing through constraints and sampling to the answer.

#![no_main]

mod models;
mod parrot;

use std::time::Duration;

use chaski_api::{Answer, Arrival, BuiltInDecoders, Call, Dictation, Fault, ROUTES, Report, Route};
use chaski_engine::{Engine, Limits, Task};
use chaski_fuzz::fixtures::{self, FILES};
use chaski_fuzz::{case, count, fields, input, items, text};
use chaski_text::EncodeOptions;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use self::models::Model;
use self::parrot::Parrot;

chaski_fuzz::target!(seeds, ["api/src/service", "api/src/sampling", "api/src/chat", "grammar/src"], check);

/// After so many steps the client leaves.
const MAX_STEPS: usize = 100;
const MAX_TASKS: usize = 4;
const CHAT: &str = "/v1/chat/completions";

fn seeds() -> Vec<Vec<u8>> {
    let own: Value = include_str!("seeds.json").parse().unwrap();
    let schemas = fixtures::json("schemas/cases.json");
    let constrained = |case: &Value| {
        let body = json!({"messages": [{"role": "user", "content": "a"}], "json_schema": case["schema"]});
        json!({"model": 0, "route": CHAT, "body": body, "reply": case["valid"][0]})
    };
    items(&own).iter().cloned().chain(items(&schemas).iter().map(constrained)).map(input).collect()
}

fn check(input: &[u8]) {
    let Some(case) = case(input) else { return };
    // One path has a route for each method.
    ROUTES
        .iter()
        .filter(|route| route.paths.contains(&text(&case["route"])))
        .for_each(|route| check_route(route, &case));
}

fn check_route(route: &Route, case: &Value) {
    let (model, mut body) = (models::get(count(&case["model"])), case["body"].clone());
    let mut script =
        model.tokenizer.encode(text(&case["reply"]), EncodeOptions { add_special: false, parse_special: true });
    script.extend(model.tokenizer.eos());
    // The parrot has no encoder, so it reads the tokens that stand for media itself.
    let limits = Limits { decoder_start: None, memory_len: 0, ..*model.service.limits() };
    let engine = || Engine::new(Box::new(Parrot::new(limits, script.clone())), limits);
    if route.is_upload() {
        let sound = &FILES["media/qwen25omni/audio-and-image-1.wav"];
        match model.service.dictate(route, &BuiltInDecoders, body, sound) {
            Ok(dictation) => _ = transcribe(dictation, engine()),
            Err(fault) => check_fault(&fault),
        }
        return;
    }
    let Some(whole) = answer(model, route, &body, engine()) else { return };
    // The first model has no adapters to set, so it answers alike twice.
    if route.paths.contains(&CHAT) && count(&case["model"]) == 0 && body.is_object() && body.get("stream").is_none() {
        check_form(&body, &whole[0]["choices"][0]);
        body["stream"] = true.into();
        check_stream(&answer(model, route, &body, engine()).expect("a stream is refused"), &whole[0]["choices"][0]);
    }
}

/// A reply that has nothing but a schema to follow, and ends by itself, is JSON.
fn check_form(body: &Value, choice: &Value) {
    let is_plain =
        fields(body).count() == 2 && items(&body["messages"]).iter().all(|message| message["role"] == "user");
    if is_plain && body["json_schema"].is_object() && choice["finish_reason"] == "stop" {
        let content = text(&choice["message"]["content"]);
        assert!(serde_json::from_str::<IgnoredAny>(content).is_ok(), "{content:?}");
    }
}

fn check_stream(chunks: &[Value], whole: &Value) {
    let choices = || chunks.iter().flat_map(|chunk| items(&chunk["choices"])).filter(|choice| choice["index"] == 0);
    for field in ["content", "reasoning_content"] {
        let streamed = String::from_iter(choices().map(|choice| text(&choice["delta"][field])));
        assert_eq!(streamed, text(&whole["message"][field]));
    }
}

/// The body or the chunks of a request that is answered to its end. A text is sent as it is.
fn answer(model: &Model, route: &Route, body: &Value, engine: Engine) -> Option<Vec<Value>> {
    let bytes = body.as_str().map_or_else(|| body.to_string(), str::to_owned);
    let outcome = model.service.answer(route, bytes.as_bytes(), &Arrival::default());
    let (mut answer, wording) = outcome.map_err(|fault| check_fault(&fault)).ok()?;
    let texts = loop {
        match answer {
            Answer::Ready(json) => break Ok(Some(vec![json])),
            Answer::Pending(tasks, call) => break run(tasks, call, engine),
            Answer::Decoding(decoding) => match decoding.step(&BuiltInDecoders) {
                Ok((_, next)) => answer = next,
                Err(fault) => break Err(fault),
            },
        }
    };
    let texts = texts.map_err(|fault| check_fault(&wording.reword(fault))).ok()??;
    Some(texts.iter().filter(|text| *text != "[DONE]").map(|text| text.parse().unwrap()).collect())
}

/// The request is to blame, and never the server.
fn check_fault(fault: &Fault) {
    assert_ne!(fault.kind.status().0, 500, "{fault}");
    fault.to_json().parse::<Value>().unwrap();
}

fn run(mut tasks: Vec<Task>, mut call: Call, mut engine: Engine) -> Result<Option<Vec<String>>, Fault> {
    if tasks.len() > MAX_TASKS {
        return Ok(None);
    }
    for task in &mut tasks {
        if let Task::Generate(request) = task {
            request.media.clear();
        }
    }
    let (ids, mut chunks) = (engine.add_all(tasks).expect("the service has checked them"), Vec::new());
    for _ in 0..MAX_STEPS {
        let mut events = Vec::new();
        pollster::block_on(engine.step(|id, event| events.push((id, event)))).unwrap();
        for (id, event) in events {
            let update = call.take(Report { task: ids.binary_search(&id).unwrap(), event, time: Duration::ZERO })?;
            engine.cancel(|other| update.ends_task && other == id);
            chunks.extend(update.chunks);
        }
        if call.is_done() {
            return Ok(Some([chunks, call.finish()].concat()));
        }
        assert!(!engine.is_idle(), "the call waits for nothing");
    }
    Ok(None)
}

fn transcribe(mut dictation: Dictation, mut engine: Engine) -> Option<String> {
    for _ in 0..8 {
        let Some(mut request) = dictation.transcription.next_request() else { return Some(dictation.finish().1) };
        request.media.clear();
        engine.add(request).ok()?;
        for _ in 0..MAX_STEPS {
            pollster::block_on(engine.step(|_, event| _ = dictation.transcription.take(event))).unwrap();
        }
        engine.is_idle().then_some(())?;
    }
    None
}
