//! OpenAI's text completions.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::iter::once;
use std::sync::Arc;

use chaski_text::TextStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::choice::Choice;
use super::fields::CountOrFlag;
use super::figures::TokenOdds;
use super::openai::{Choices, Envelope, OpenAi};
use super::{GenerationFields, Moment, Replies, Wishes};
use crate::service::adapters::AdapterFields;
use crate::service::body::Body;
use crate::service::prompt::Prompts;
use crate::service::route::{Handler, schema};
use crate::service::{Answer, Arrival, Fault, Result, Route, Service};
use crate::{Language, SamplingFields};

pub const ROUTE: Route = Route {
    paths: &["/v1/completions"],
    summary: "Continue a text",
    request: Some(&[
        schema::<TextFields>,
        schema::<GenerationFields>,
        schema::<SamplingFields>,
        schema::<AdapterFields>,
    ]),
    response: schema::<Envelope<TextChoice>>,
    chunk: Some(schema::<Envelope<TextChoice>>),
    handler: Handler::JsonWithMedia(handler),
};

#[derive(Deserialize, JsonSchema)]
struct TextFields {
    prompt: Prompts,
    /// Give each token's log-probability, with this many alternatives.
    logprobs: Option<CountOrFlag>,
    /// Start the text, and any log-probabilities, with the prompt's.
    echo: Option<bool>,
    /// Refused unless it is empty.
    suffix: Option<String>,
}

pub fn handler(service: &Arc<Service>, body: &Body, arrival: &Arrival) -> Result<Answer> {
    let fields: TextFields = body.fields()?;
    if fields.suffix.is_some_and(|suffix| !suffix.is_empty()) {
        return Err(Fault::field("suffix", "not supported; write the model's fill-in tokens into the prompt"));
    }
    let alternatives = fields.logprobs.and_then(CountOrFlag::count);
    let (echoes, prompts) = (fields.echo == Some(true), fields.prompt.into_list("prompt")?);
    let wishes = Wishes { alternatives, scores_prompt: echoes && alternatives.is_some() };
    let text = Text { echoes, echo_lens: vec![OnceCell::new(); prompts.len()] };
    let (rest, arrival) = (body.without("prompt"), *arrival);
    service.with_prompts(body, prompts, move |service, prompts| {
        service.generate((&rest, &arrival), prompts, wishes, OpenAi::new(text, &arrival))
    })
}

#[derive(Serialize, JsonSchema)]
struct TextChoice<'a> {
    index: usize,
    text: String,
    logprobs: Option<TextLogprobs<'a>>,
    /// `stop` or `length`.
    finish_reason: Option<&'a str>,
}

/// OpenAI's four lists, and llama-server's `content`. Nothing predicts a prompt's first token, so it has nulls.
#[derive(Default, Serialize, JsonSchema)]
struct TextLogprobs<'a> {
    tokens: Vec<Cow<'a, str>>,
    token_logprobs: Vec<Option<f32>>,
    top_logprobs: Vec<Option<BTreeMap<Cow<'a, str>, f32>>>,
    /// In characters, from the start of the choice's text.
    text_offset: Vec<usize>,
    content: Vec<TokenOdds<'a>>,
}

impl<'a> TextLogprobs<'a> {
    /// The echo shows control tokens, and leaves out the BOS and the spaces that the tokenizer added.
    fn of_prompt(choice: &Choice, echo: &str, language: &'a Language) -> Self {
        let (mut lists, mut decoder, mut rest, mut offset) = (Self::default(), TextStream::default(), echo, 0);
        for (&token, score) in choice.prompt.iter().zip(once(None).chain(choice.scores.iter().map(Some))) {
            let piece = language.tokenizer().piece(token);
            let text = decoder.push(piece);
            let (shown, text) = match text.strip_prefix(' ') {
                _ if rest.starts_with(&text) => (piece, &*text),
                Some(word) if rest.starts_with(word) => (&piece[1..], word),
                _ => (&[][..], ""),
            };
            lists.push(shown, score.map(|score| TokenOdds::new(token, score, false, language)), offset);
            (rest, offset) = (&rest[text.len()..], offset + text.chars().count());
        }
        lists
    }

    fn with_reply(mut self, content: Vec<TokenOdds<'a>>, mut offset: usize) -> Self {
        let mut decoder = TextStream::default();
        for odds in content {
            let bytes = odds.bytes;
            self.push(bytes, Some(odds), offset);
            offset += decoder.push(bytes).chars().count();
        }
        self
    }

    fn push(&mut self, bytes: &'a [u8], odds: Option<TokenOdds<'a>>, offset: usize) {
        self.tokens.push(String::from_utf8_lossy(bytes));
        self.token_logprobs.push(odds.as_ref().and_then(|odds| odds.logprob));
        self.top_logprobs.push(odds.as_ref().and_then(by_text));
        self.text_offset.push(offset);
        self.content.extend(odds);
    }
}

/// The alternatives and, as at OpenAI, the token itself. Of tokens that look alike, the likeliest counts.
fn by_text<'a>(chosen: &TokenOdds<'a>) -> Option<BTreeMap<Cow<'a, str>, f32>> {
    let (mut map, best_last) = (BTreeMap::new(), once(chosen).chain(chosen.top_logprobs.as_ref()?.iter().rev()));
    map.extend(best_last.filter_map(|odds| Some((odds.token.clone(), odds.logprob?))));
    Some(map)
}

struct Text {
    echoes: bool,
    /// For each prompt, the number of characters in its echo.
    echo_lens: Vec<OnceCell<usize>>,
}

impl Text {
    fn echo(&self, replies: &Replies, choice: &Choice) -> String {
        let echoed = if self.echoes { &choice.prompt[..] } else { &[] };
        let tokenizer = replies.service.language.tokenizer();
        let added_bos = tokenizer.bos().filter(|_| tokenizer.adds_bos());
        tokenizer.decode(echoed.strip_prefix(added_bos.as_slice()).unwrap_or(echoed))
    }
}

impl Choices for Text {
    const ID_PREFIX: &str = "cmpl";
    const OBJECTS: [&str; 2] = ["text_completion"; 2];
    const ENDS_WITH_USAGE: bool = true;

    fn choice<'a>(&self, replies: &'a Replies, index: usize, moment: Option<Moment>) -> Option<impl Serialize + 'a> {
        let (choice, language) = (&replies.choices[index], &replies.service.language);
        let (mut text, mut logprobs) = (String::new(), None);
        // The echo goes with the first piece, or with the end if there is none, since only then are its scores known.
        let is_first = choice.sent_chars.is_none() && !matches!(moment, Some(Moment::Started | Moment::Progress));
        if is_first || moment == Some(Moment::Grown) {
            let echo = if is_first { self.echo(replies, choice) } else { String::new() };
            let echo_len = *self.echo_lens[index / replies.per_prompt].get_or_init(|| echo.chars().count());
            logprobs = replies.odds(&choice.unsent).map(|odds| {
                let start = (is_first && self.echoes).then(|| TextLogprobs::of_prompt(choice, &echo, language));
                start.unwrap_or_default().with_reply(odds, echo_len + choice.sent_chars.unwrap_or(0))
            });
            text = echo + &choice.unsent.text;
        }
        let finish_reason = choice.finish_reason().filter(|_| moment.is_none_or(|moment| moment == Moment::Ended));
        let says_something = !text.is_empty() || logprobs.is_some() || finish_reason.is_some();
        (says_something || moment == Some(Moment::Progress)).then_some(TextChoice {
            index,
            text,
            logprobs,
            finish_reason,
        })
    }
}
