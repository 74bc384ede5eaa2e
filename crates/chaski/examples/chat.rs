//! Asks a model two questions: `cargo run --release --example chat -- [MODEL]`.

use std::io::Write;

use chaski::{LoadOptions, Message, Model, ReplyOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args_os().nth(1).unwrap_or("HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0".into());
    let options = LoadOptions::new().on_progress(|step| eprint!("\r{}: {} MB ", step.name, step.done / 1_000_000));
    let model = Model::load(name, &options)?;
    let options = ReplyOptions::new().max_tokens(100);

    let mut messages = vec![Message::user("What is the capital of France?")];
    let reply = model.chat(&messages, &options)?;
    println!("{}", reply.text);

    // The first turn is still in the cache, so only the new question is computed.
    messages.extend([Message::assistant(reply.text), Message::user("Which river runs through it?")]);
    for delta in model.stream(&messages, &options)? {
        print!("{}", delta?.text);
        std::io::stdout().flush()?;
    }
    println!();
    Ok(())
}
