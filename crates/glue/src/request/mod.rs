//! From a client's `data_json` and `files` to the body that the server's route would get.

mod markers;
mod sampling;

use chaski_api::{Body, Fault, FaultKind, Operation, Service};
use serde_json::Value;

pub fn body(service: &Service, operation: Operation, json: &str, files: Vec<Vec<u8>>) -> Result<Body, Fault> {
    let mut body = Body::parse(json.as_bytes())?;
    match operation {
        Operation::Chat | Operation::Completion => {
            sampling::rename(&mut body.json);
            markers::place(service, operation, &mut body, files)?;
        }
        Operation::Embedding if files.is_empty() => {}
        Operation::Embedding => return Err(refusal("files: images and audio cannot be embedded; send text alone")),
        Operation::Rerank => body = pair(body.json)?.into(),
    }
    Ok(body)
}

fn pair(mut json: Value) -> Result<Value, Fault> {
    let mut text = |field: &str| match json[field].take() {
        text @ Value::String(_) => Ok(text),
        _ => Err(refusal(format_args!("{field}: it is missing or no string; give a text"))),
    };
    Ok(Value::from_iter([("query", text("query")?), ("documents", vec![text("document")?].into())]))
}

fn refusal(message: impl std::fmt::Display) -> Fault {
    FaultKind::BadRequest.because(message)
}
