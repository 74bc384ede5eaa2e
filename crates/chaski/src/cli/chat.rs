//! Replies on a terminal, and the loop of a chat.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use chaski::{ErrorKind, FinishReason, Message, Model, ReplyOptions, Stream, Usage};
use rustyline::config::Behavior;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use crate::terminal::{note, one_line};

const HELP: &str = "Ctrl-C stops a reply, /clear starts over, and Ctrl-D or /exit leaves.";

/// Chats until the user leaves. `messages` is what comes before the first turn.
pub fn converse(model: &Model, mut messages: Vec<Message>, options: &ReplyOptions) -> Result<()> {
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    ctrlc::set_handler(|| {
        // A second Ctrl-C does not wait for the batch to end. 130 is what a shell reports for an interrupted program.
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    })?;
    // The editor draws on the terminal itself, so that standard output holds only the replies.
    let mut editor =
        DefaultEditor::with_config(Config::builder().auto_add_history(true).behavior(Behavior::PreferTerm).build())?;
    let opening = messages.len();
    note!("{HELP}");
    loop {
        let line = match editor.readline("> ") {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => "/help".to_owned(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        match line.trim() {
            "" => {}
            "/exit" | "/quit" | "/bye" => return Ok(()),
            "/help" => note!("{HELP}"),
            "/clear" => messages.truncate(opening),
            _ => {
                INTERRUPTED.store(false, Ordering::Relaxed);
                messages.push(Message::user(line));
                let reply = match model.stream(&messages, options) {
                    Ok(stream) => print_reply(stream, &INTERRUPTED)?,
                    Err(error) if error.kind() == ErrorKind::PromptTooLong || messages.len() > opening + 1 => {
                        note!("{}, or /clear", one_line(&error.to_string()));
                        String::new()
                    }
                    // At the first turn the fault is in the flags or the file, and there is no chat to lose.
                    Err(error) => return Err(error.into()),
                };
                // A turn that got no answer is forgotten.
                if reply.is_empty() {
                    messages.pop();
                } else {
                    messages.push(Message::assistant(reply));
                }
            }
        }
    }
}

/// Prints a reply as it comes, until it ends or `stop` is set, and then its speed. Returns its text.
pub fn print_reply(mut stream: Stream, stop: &AtomicBool) -> Result<String> {
    let (mut text, mut stdout) = (String::new(), io::stdout().lock());
    let start = Instant::now();
    // When the first token came, and the latest.
    let mut token_times: Option<(Duration, Duration)> = None;
    let mut tokens_seen = 0;
    while !stop.load(Ordering::Relaxed)
        && let Some(delta) = stream.next()
    {
        let delta = delta?.text;
        if stream.usage().generated_tokens > tokens_seen {
            tokens_seen += 1;
            let now = start.elapsed();
            token_times = Some((token_times.map_or(now, |(first, _)| first), now));
        }
        write!(stdout, "{delta}")?;
        stdout.flush()?;
        text += &delta;
    }
    writeln!(stdout)?;
    if stream.finish_reason() == Some(FinishReason::ContextFull) {
        note!("The reply was cut short, because the context is full; -c sets its size.");
    }
    if let Some((first, last)) = token_times {
        note!("{}", speeds(stream.usage(), first, last - first));
    }
    Ok(text)
}

/// The first token of a reply comes with the prompt, and so does not count in the reply's speed.
fn speeds(usage: Usage, reading: Duration, writing: Duration) -> String {
    let rate = |tokens: usize, time: Duration| match tokens {
        0 => String::new(),
        _ => format!(", {:.1} tokens/s", tokens as f64 / time.as_secs_f64()),
    };
    let Usage { prompt_tokens, cached_tokens, generated_tokens, .. } = usage;
    let (read, written) = (rate(prompt_tokens - cached_tokens, reading), rate(generated_tokens - 1, writing));
    format!(
        "[prompt: {prompt_tokens} tokens ({cached_tokens} cached){read} | reply: {generated_tokens} tokens{written}]"
    )
}
