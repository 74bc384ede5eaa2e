//! What the tests of calls and reasoning share: vocabularies, and replies under a guide.

use chaski_grammar::{Budget, Guide, Tool};
use chaski_text::Part;
use chaski_text::reply::{CallFormat, Parser, Shape, Showing, Sign, formats};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;
use serde_json::Value;

use super::*;

#[rustfmt::skip]
const CONTROLS: [&str; 28] = [
    "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]", "<|channel|>", "<|message|>", "<|start|>", "<|end|>",
    "<|constrain|>", "<|call|>", "<|return|>", "<|python_tag|>", "<|eot_id|>", "<|start_header_id|>",
    "<|end_header_id|>", "<|tool_call>", "<tool_call|>", "<|\"|>", "<|channel>", "<channel|>", "｜DSML｜",
    "<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>", "<|im_start|>",
];
/// Some end a marker and go on beyond it.
const PIECES: [&str; 10] = ["<tool_call>", "</tool_call>", ">\n", ">x", "\"x", "=x", "\n\n", ">{\"", "{\"", "\n</"];

pub struct Vocabulary {
    pub tokenizer: Arc<Tokenizer>,
    pub grammars: Grammars,
}

/// In the first, markers are spelled out. The second has the control tokens that real models have.
pub static VOCABULARIES: LazyLock<[Vocabulary; 2]> = LazyLock::new(|| {
    let pieces = PIECES.map(|piece| (piece, 1));
    [pieces.to_vec(), [&pieces[..], &CONTROLS.map(|control| (control, 3))].concat()].map(|more| {
        let tokenizer = tokenizer_with(&more);
        Vocabulary { grammars: Grammars::new(tokenizer.clone()), tokenizer }
    })
});

pub fn format(name: &str) -> &'static CallFormat {
    formats::CALLS.into_iter().find(|format| format.name == name).unwrap()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub reasoning: String,
    pub content: String,
    /// Each name, with its arguments as they were given out.
    pub calls: Vec<(String, String)>,
}

impl Message {
    pub fn of(parts: impl IntoIterator<Item = Part>) -> Self {
        let mut message = Self::default();
        for part in parts {
            match part {
                Part::Reasoning(text) => message.reasoning += &text,
                Part::Content(text) => message.content += &text,
                Part::Call { index, name, .. } => message.calls.insert(index, (name, String::new())),
                Part::Arguments { index, json } => message.calls[index].1 += &json,
            }
        }
        message
    }

    #[track_caller]
    pub fn parsed_calls(&self) -> Vec<(&str, Value)> {
        let parse = |json| serde_json::from_str(json).unwrap_or_else(|error| panic!("{json}: {error}"));
        self.calls.iter().map(|(name, json)| (&**name, parse(json))).collect()
    }
}

/// A reply that has not begun.
#[derive(Clone)]
pub struct Reply {
    pub guide: Guide,
    pub parser: Parser,
    tokenizer: Arc<Tokenizer>,
}

#[derive(Default)]
pub struct Asked<'a> {
    pub shape: Shape<'static>,
    pub tools: &'a [(&'a str, Value)],
    pub content: Option<Value>,
    pub budget: Option<Budget>,
    pub showing: Showing,
    pub is_single: bool,
}

impl Vocabulary {
    pub fn reply(&self, asked: Asked) -> Result<Reply> {
        let Asked { shape, tools, content, budget, showing, is_single } = asked;
        let names = Vec::from_iter(tools.iter().map(|(name, _)| *name));
        let shape = Shape { tools: &names, ..shape };
        let tools = Vec::from_iter(tools.iter().map(|(name, parameters)| Tool { name, parameters, is_strict: true }));
        let (calls, signatures) =
            shape.calls.map(|format| self.grammars.calls(format, &tools, !is_single)).transpose()?.unzip();
        let content = content.map(|schema| self.grammars.json_schema(&schema)).transpose()?;
        Ok(Reply {
            guide: Guide::new(shape, content, calls, budget, &self.tokenizer),
            parser: Parser::new(shape, signatures.unwrap_or_default(), showing, &self.tokenizer),
            tokenizer: self.tokenizer.clone(),
        })
    }
}

impl Reply {
    pub fn allowed(&mut self) -> Vec<Token> {
        let mut logits = vec![0.0; self.tokenizer.vocab_size()];
        self.guide.mask(&mut logits).unwrap();
        (0..).zip(logits).filter(|(_, logit)| *logit == 0.0).map(|(token, _)| token).collect()
    }

    /// A token for each byte and each control token.
    pub fn tokens(&self, text: &str) -> Vec<Token> {
        let signs = Sign::of_text(text, &self.tokenizer).into_iter();
        signs
            .map(|sign| match sign {
                Sign::Byte(byte) => byte.into(),
                Sign::Control(token) => token,
            })
            .collect()
    }

    /// Follows a text as far as the guide allows, and returns the rest.
    pub fn follow(&mut self, text: &str) -> String {
        let tokens = self.tokens(text);
        let is_taken = |&&token: &&Token| self.allowed().contains(&token) && self.guide.accept(token).is_ok();
        let taken = tokens.iter().take_while(is_taken).count();
        self.tokenizer.decode(&tokens[taken..])
    }

    pub fn allows(&self, text: &str) -> bool {
        let mut reply = self.clone();
        reply.follow(text).is_empty() && reply.allowed().contains(&ENDS[0])
    }

    pub fn parse(&self, text: &str) -> Message {
        let mut parser = self.parser.clone();
        let parts = Vec::from_iter(self.tokens(text).into_iter().flat_map(|token| parser.push(token)));
        Message::of(parts.into_iter().chain(parser.finish()))
    }

    /// A reply of random tokens, with a leaning to markers and to what closes things. None if it runs on.
    pub fn write(&self, random: &mut Pcg64) -> Option<Message> {
        let (mut reply, mut parts, mut planned) = (self.clone(), Vec::new(), Vec::new());
        let phrases = [
            "</parameter>",
            "</arg_value>",
            "</｜DSML｜parameter>",
            "<|\"|>",
            "\n",
            "null",
            "True",
            "1",
            "[",
            "</think>",
        ];
        for _ in 0..1500 {
            let mut tokens = reply.allowed();
            assert!(!tokens.is_empty(), "a dead end after {parts:?}");
            planned = if planned.last().is_some_and(|token| tokens.contains(token)) { planned } else { Vec::new() };
            if planned.is_empty() && tokens.len() > 100 {
                planned = reply.tokens(phrases.choose(random).unwrap()).into_iter().rev().collect();
            }
            let is_favoured = |token: &Token| ENDS.contains(token) || b"\"]},.019ab</".map(Token::from).contains(token);
            if random.random_bool(0.7) && tokens.iter().any(is_favoured) {
                let next = planned.last().copied();
                tokens.retain(|token| is_favoured(token) || Some(*token) == next);
            }
            let follows_plan = |token: &Token| tokens.contains(token) && random.random_bool(0.97);
            let token = planned.pop().filter(follows_plan).unwrap_or_else(|| *tokens.choose(random).unwrap());
            if self.tokenizer.end_of_generation().contains(&token) {
                return Some(Message::of(parts.into_iter().chain(reply.parser.finish())));
            }
            reply.guide.accept(token).unwrap();
            parts.extend(reply.parser.push(token));
        }
        None
    }
}
