//! The counts, times and probabilities that go with a reply.

use std::borrow::Cow;
use std::time::Duration;

use chaski_engine::Logprobs;
use chaski_text::Token;
use schemars::JsonSchema;
use serde::Serialize;

use super::choice::Choice;
use crate::Language;

/// JSON has no minus infinity. This is what OpenAI writes for it.
const LOWEST_LOGPROB: f32 = -9999.0;

#[derive(Serialize, JsonSchema)]
pub struct Usage {
    /// A prompt counts once, however many replies it gets.
    prompt_tokens: usize,
    /// With the token that ended each reply.
    completion_tokens: usize,
    total_tokens: usize,
    prompt_tokens_details: PromptDetails,
    /// If there was reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_tokens_details: Option<CompletionDetails>,
}

#[derive(Serialize, JsonSchema)]
struct CompletionDetails {
    reasoning_tokens: usize,
}

#[derive(Serialize, JsonSchema)]
struct PromptDetails {
    cached_tokens: usize,
}

impl Usage {
    pub fn of(choices: &[Choice], per_prompt: usize) -> Self {
        let firsts = || choices.iter().step_by(per_prompt);
        let prompt_tokens = firsts().map(|choice| choice.prompt.len()).sum();
        let completion_tokens = choices.iter().map(|choice| choice.generated).sum();
        let prompt_tokens_details = PromptDetails { cached_tokens: firsts().map(|choice| choice.cached).sum() };
        let reasoning_tokens = choices.iter().map(|choice| choice.reasoned).sum();
        Self {
            completion_tokens_details: (reasoning_tokens > 0).then_some(CompletionDetails { reasoning_tokens }),
            prompt_tokens,
            completion_tokens,
            total_tokens: prompt_tokens + completion_tokens,
            prompt_tokens_details,
        }
    }
}

/// Time in the queue is not counted. The first token of the reply comes with the prompt, and is part of its time.
#[derive(Serialize, JsonSchema)]
pub struct Timings {
    cache_n: usize,
    prompt_n: usize,
    prompt_ms: f64,
    prompt_per_token_ms: f64,
    prompt_per_second: f64,
    predicted_n: usize,
    predicted_ms: f64,
    predicted_per_token_ms: f64,
    predicted_per_second: f64,
    /// The tokens that were drafted, if any were.
    #[serde(skip_serializing_if = "Option::is_none")]
    draft_n: Option<usize>,
    /// Those of them that the reply has kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    draft_n_accepted: Option<usize>,
}

impl Timings {
    pub fn of(choice: &Choice) -> Self {
        let rates = |tokens: usize, time: Duration| match (tokens as f64, time.as_secs_f64() * 1e3) {
            (0.0, ms) | (_, ms @ 0.0) => [ms, 0.0, 0.0],
            (tokens, ms) => [ms, ms / tokens, 1e3 * tokens / ms],
        };
        let is_reading = choice.generated == 0 && choice.ending.is_none();
        let read = if is_reading { choice.computed } else { choice.prompt.len() };
        let (cache_n, prompt_n, predicted_n) = (choice.cached, read.saturating_sub(choice.cached), choice.generated);
        let [prompt_ms, prompt_per_token_ms, prompt_per_second] = rates(prompt_n, choice.first_token - choice.started);
        let [predicted_ms, predicted_per_token_ms, predicted_per_second] =
            rates(predicted_n.saturating_sub(1), choice.latest - choice.first_token);
        Self {
            cache_n,
            prompt_n,
            prompt_ms,
            prompt_per_token_ms,
            prompt_per_second,
            predicted_n,
            predicted_ms,
            predicted_per_token_ms,
            predicted_per_second,
            draft_n: (choice.drafted > 0).then_some(choice.drafted),
            draft_n_accepted: (choice.drafted > 0).then_some(choice.accepted),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct PromptProgress {
    total: usize,
    cache: usize,
    processed: usize,
    time_ms: u128,
}

impl PromptProgress {
    pub fn of(choice: &Choice) -> Self {
        let time_ms = (choice.latest - choice.started).as_millis();
        Self { total: choice.prompt.len(), cache: choice.cached, processed: choice.computed, time_ms }
    }
}

/// A token and how likely it was. With `post_sampling_probs`, `prob` and `top_probs` replace the logarithms.
#[derive(Serialize, JsonSchema)]
pub struct TokenOdds<'a> {
    id: Token,
    pub token: Cow<'a, str>,
    pub bytes: &'a [u8],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logprob: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prob: Option<f32>,
    /// The likeliest tokens in its place, best first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_logprobs: Option<Vec<TokenOdds<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_probs: Option<Vec<TokenOdds<'a>>>,
}

impl<'a> TokenOdds<'a> {
    pub fn new(id: Token, logprobs: &Logprobs, after_sampling: bool, language: &'a Language) -> Self {
        let alone = |id, logprob: f32| {
            let bytes = language.reply_bytes(id);
            let (logprob, prob) =
                if after_sampling { (None, Some(logprob.exp())) } else { (Some(logprob.max(LOWEST_LOGPROB)), None) };
            Self {
                id,
                token: String::from_utf8_lossy(bytes),
                bytes,
                logprob,
                prob,
                top_logprobs: None,
                top_probs: None,
            }
        };
        let top = Some(logprobs.top.iter().map(|&(id, logprob)| alone(id, logprob)).collect());
        let (top_logprobs, top_probs) = if after_sampling { (None, top) } else { (top, None) };
        Self { top_logprobs, top_probs, ..alone(id, logprobs.chosen) }
    }
}
