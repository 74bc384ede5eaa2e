//! vLLM's routes that tell which tokens a request would start from. A router asks them to find the replica that has those.

use axum::extract::Request;
use chaski_api::{Answer, FaultKind, ROUTES, Route};
use chaski_engine::Task;
use schemars::JsonSchema;
use serde::Serialize;

use crate::answer::{off_thread, prepare};
use crate::response::{Json, Refusal};
use crate::routes::Ready;

/// The twin of a route that generates.
pub struct Render {
    original: &'static str,
    /// Whether a request may have several prompts, so that the answer is a list.
    pub is_list: bool,
}

pub static RENDERS: [Render; 3] = [
    Render { original: "/v1/chat/completions", is_list: false },
    Render { original: "/v1/completions", is_list: true },
    Render { original: "/v1/responses", is_list: false },
];

#[derive(Serialize, JsonSchema)]
pub struct RenderedPrompt<'a> {
    token_ids: &'a [u32],
}

impl Render {
    pub fn path(&self) -> String {
        format!("{}/render", self.original)
    }

    /// The route whose requests it takes.
    pub fn route(&self) -> &'static Route {
        ROUTES.iter().find(|route| route.paths.contains(&self.original)).expect("it is served")
    }

    /// Prepares the request as if to run it, so the tokens cannot differ. It needs no place in the queue.
    pub async fn answer(&'static self, ready: &Ready, request: Request) -> Result<Json, Refusal> {
        let (_, (Answer::Pending(tasks, _), _)) = prepare(ready, self.route(), request).await? else {
            return Err(FaultKind::BadRequest.because("no tokens stand for images or audio; send text alone").into());
        };
        Ok(Json(off_thread(move || self.to_json(&tasks)).await?))
    }

    fn to_json(&self, tasks: &[Task]) -> String {
        // A prompt has a task for each of its replies, and only the first of those has the request's own seed.
        let seed = |task: &Task| if let Task::Generate(request) = task { Some(request.sampling.seed) } else { None };
        let firsts = tasks.iter().filter(|task| seed(task) == seed(&tasks[0]));
        let prompts = Vec::from_iter(firsts.map(|task| RenderedPrompt { token_ids: task.tokens() }));
        let json = if self.is_list { serde_json::to_string(&prompts) } else { serde_json::to_string(&prompts[0]) };
        json.expect("it has only numbers")
    }
}
