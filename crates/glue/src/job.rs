//! A request under way. Each poll does a bounded piece of it, so that a client can give up between two.

use chaski_api::{Answer, Call, Decoding, Fault, Operation, Report};
use chaski_engine::{Engine, TaskId};
use serde_json::{Value, json};

use crate::wording::for_client;
use crate::{Host, ResultResponse};

/// It ends a stream over HTTP. Here `has_more` does.
const LAST_CHUNK: &str = "[DONE]";

/// The only work of its engine.
pub struct Job {
    operation: Operation,
    stage: Result<Stage, Fault>,
}

enum Stage {
    /// A poll decodes one file.
    Decoding(Decoding),
    /// A poll is one step of the engine.
    Running(Vec<TaskId>, Call),
    Ready(String),
}

/// The JSON that a poll has made, and what is left to do.
type Progress = (Vec<String>, Option<Stage>);

impl Job {
    pub fn new(operation: Operation, answer: Result<Answer, Fault>, engine: &mut Engine) -> Self {
        Self { operation, stage: answer.and_then(|answer| Stage::new(answer, engine)) }
    }

    /// The answer to a poll, and the job unless that was its end.
    pub async fn advance(self, engine: &mut Engine, host: &impl Host) -> (ResultResponse, Option<Self>) {
        let Self { operation, stage } = self;
        let (data_json, stage, is_error) = match async { stage?.advance(engine, host).await }.await {
            Ok((outputs, stage)) => (data_json(operation, outputs), stage, false),
            Err(fault) => {
                engine.cancel(|_| true);
                (error_json(&fault), None, true)
            }
        };
        let response = ResultResponse { success: true, has_more: stage.is_some(), is_error, data_json };
        (response, stage.map(|stage| Self { operation, stage: Ok(stage) }))
    }
}

impl Stage {
    fn new(answer: Answer, engine: &mut Engine) -> Result<Self, Fault> {
        Ok(match answer {
            Answer::Decoding(decoding) => Self::Decoding(decoding),
            Answer::Pending(tasks, call) => Self::Running(engine.add_all(tasks)?, call),
            Answer::Ready(json) => Self::Ready(json),
        })
    }

    async fn advance(self, engine: &mut Engine, host: &impl Host) -> Result<Progress, Fault> {
        match self {
            Self::Decoding(decoding) => Ok((Vec::new(), Some(Self::new(decoding.step(host.decoders())?.1, engine)?))),
            Self::Running(tasks, call) => step(tasks, call, engine, host).await,
            Self::Ready(json) => Ok((vec![json], None)),
        }
    }
}

async fn step(tasks: Vec<TaskId>, mut call: Call, engine: &mut Engine, host: &impl Host) -> Result<Progress, Fault> {
    let (mut events, mut outputs) = (Vec::new(), Vec::new());
    engine.step(|id, event| events.push((id, event, host.now()))).await?;
    for (id, event, time) in events {
        let task = tasks.binary_search(&id).expect("the engine has no other tasks");
        let update = call.take(Report { task, event, time })?;
        if update.ends_task {
            engine.cancel(|other| other == id);
        }
        outputs.extend(update.chunks);
    }
    if !call.is_done() {
        return Ok((outputs, Some(Stage::Running(tasks, call))));
    }
    outputs.extend(call.finish().into_iter().filter(|chunk| chunk != LAST_CHUNK));
    Ok((outputs, None))
}

fn data_json(operation: Operation, mut outputs: Vec<String>) -> String {
    match &outputs[..] {
        [ranking] if operation == Operation::Rerank => {
            let ranking = parsed(ranking);
            let (score, tokens) = (&ranking["results"][0]["relevance_score"], &ranking["usage"]["prompt_tokens"]);
            json!({"score": score, "tokens_evaluated": tokens}).to_string()
        }
        [] | [_] => outputs.pop().unwrap_or_default(),
        chunks => format!("[{}]", chunks.join(",")),
    }
}

/// What the server has inside `error`.
fn error_json(fault: &Fault) -> String {
    let mut error = parsed(&fault.to_json())["error"].take();
    error["message"] = for_client(fault).into();
    error.to_string()
}

fn parsed(json: &str) -> Value {
    serde_json::from_slice(json.as_bytes()).expect("a service writes JSON")
}
