//! `/v1/responses`. What the model reads is checked against the chat completion that means the same.

mod replies;
mod requests;

const RESPONSES: &str = "/v1/responses";
