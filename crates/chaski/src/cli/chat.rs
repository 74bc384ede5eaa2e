//! Replies on a terminal, and the loop of a chat.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use chaski::{Delta, ErrorKind, FinishReason, Message, Model, ReplyOptions, Stream, Usage};
use chaski_media::Modality;
use rustyline::config::Behavior;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use crate::attachment::{self, Attachment};
use crate::terminal::{self, note, one_line};

/// How long the first token may take before there is a sign of life.
const PATIENCE: Duration = Duration::from_millis(500);

/// Chats until the user leaves. `messages` is what comes before the first turn, and `attached` goes with that turn.
pub fn converse(
    model: &Model,
    mut messages: Vec<Message>,
    mut attached: Vec<Attachment>,
    options: &ReplyOptions,
) -> Result<()> {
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
    let help = help(model);
    note!("{help}");
    loop {
        if !attached.is_empty() {
            let names = Vec::from_iter(attached.iter().map(|attachment| attachment.path.display().to_string()));
            note!("[with the next message, unless you /detach: {}]", one_line(&names.join(", ")));
        }
        let line = match editor.readline("> ") {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => "/help".to_owned(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        match line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), "")) {
            ("", _) if attached.is_empty() => {}
            ("/exit" | "/quit" | "/bye", "") => return Ok(()),
            ("/help", "") => note!("{help}"),
            ("/clear", "") => messages.truncate(opening),
            ("/detach", "") => attached.clear(),
            ("/image", files) => attached.extend(attach(model, files, Modality::Image)),
            ("/audio", files) => attached.extend(attach(model, files, Modality::Audio)),
            _ => {
                INTERRUPTED.store(false, Ordering::Relaxed);
                messages.push(attachment::user_message(line, &attached));
                let has_much_to_lose = messages.len() > opening + 1 || !attached.is_empty();
                let reply = match model.stream(&messages, options) {
                    Ok(stream) => print_reply(stream, &INTERRUPTED)?,
                    Err(error) if error.kind() == ErrorKind::PromptTooLong || has_much_to_lose => {
                        let way_out = if attached.is_empty() { "/clear" } else { "/detach" };
                        note!("{}, or {way_out}", one_line(&attachment::explain(&error, &messages, &attached)));
                        String::new()
                    }
                    // At the first turn the fault is in the flags or the file, and there is no chat to lose.
                    Err(error) => return Err(error.into()),
                };
                // A turn that got no answer is forgotten, and its files wait for the next.
                if reply.is_empty() {
                    messages.pop();
                } else {
                    messages.push(Message::assistant(reply));
                    attached.clear();
                }
            }
        }
    }
}

fn help(model: &Model) -> String {
    let attaching = match (model.takes_images(), model.takes_audio()) {
        (true, true) => "\n/image FILE and /audio FILE add a picture or a recording to the next message.",
        (true, false) => "\n/image FILE adds a picture to the next message.",
        (false, true) => "\n/audio FILE adds a recording to the next message.",
        (false, false) => "",
    };
    format!("Ctrl-C stops a reply, /clear starts over, and Ctrl-D or /exit leaves.{attaching}")
}

/// All of the files, or none and a note that says why.
fn attach(model: &Model, files: &str, modality: Modality) -> Vec<Attachment> {
    let read = Attachment::read_typed(files.trim(), modality);
    let checked = read.and_then(|files| attachment::check(model, &files).map(|()| files));
    checked.inspect_err(|error| note!("{}", one_line(&error.to_string()))).unwrap_or_default()
}

/// Prints a reply as it comes, until it ends or `stop` is set, and then its speed. Returns its text. Reasoning goes to
/// standard error, so that a pipe gets only the answer.
pub fn print_reply(mut stream: Stream, stop: &AtomicBool) -> Result<String> {
    let (mut text, mut stdout) = (String::new(), io::stdout().lock());
    let start = Instant::now();
    // When the first token came, and the latest.
    let mut token_times: Option<(Duration, Duration)> = None;
    let (mut tokens_seen, mut is_thinking) = (0, false);
    let mut spinner = Some(terminal::spinner("Reading the prompt"));
    while !stop.load(Ordering::Relaxed)
        && let Some(delta) = stream.next()
    {
        let Delta { text: said, reasoning, .. } = delta?;
        if stream.usage().generated_tokens > tokens_seen {
            tokens_seen += 1;
            let now = start.elapsed();
            token_times = Some((token_times.map_or(now, |(first, _)| first), now));
        }
        spinner.take_if(|_| tokens_seen > 0);
        if let Some(spinner) = spinner.as_ref().filter(|_| start.elapsed() > PATIENCE) {
            spinner.tick();
        }
        if !reasoning.is_empty() {
            terminal::show_dimmed(&reasoning);
            is_thinking = true;
        }
        if !said.is_empty() && std::mem::take(&mut is_thinking) {
            note!("\n");
        }
        write!(stdout, "{said}")?;
        stdout.flush()?;
        text += &said;
    }
    drop(spinner);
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
