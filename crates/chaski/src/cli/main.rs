//! The `chaski` command.

mod adapters;
mod attachment;
mod bench;
mod cache;
mod chat;
mod chat_flags;
mod completions;
mod constraints;
mod convert;
mod devices;
mod disk_cache;
mod drafts;
mod flags;
mod glue;
mod gpu_flags;
mod input;
mod inspect;
mod memory;
mod moments;
mod op_tests;
mod opened;
mod perplexity;
mod run;
mod sampling;
mod serve;
mod short_forms;
mod terminal;
mod tokenize;
mod transcribe;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::terminal::note;

/// Runs language models: fast, and with the same answer every time.
///
/// MODEL is a GGUF file, a Hugging Face folder, a URL, or owner/repo[:TYPE] on the Hugging Face hub.
#[derive(Parser)]
#[command(version, propagate_version = true, args_override_self = true, max_term_width = 110)]
#[command(
    after_help = "Example:\n  chaski run HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0 \"What is the capital of France?\""
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Log to standard error; twice for more
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Logs")]
    verbose: u8,

    /// Show no logs, not even warnings
    #[arg(long, global = true, help_heading = "Logs")]
    log_disable: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Answer a prompt, or chat
    Run(Box<run::Args>),
    /// Serve a model to OpenAI and llama-server clients, with a chat page
    Serve(Box<serve::Args>),
    /// Answer wllama's GLUE messages on standard input and output, for a program that embeds the engine
    Glue(glue::Args),
    /// Write down what is said in a recording, with a Whisper model
    Transcribe(transcribe::Args),
    /// Download a model, or its newest version, and print the path of its GGUF file
    Pull(flags::ModelFlags),
    /// List the models in the cache
    #[command(visible_alias = "ls")]
    List,
    /// Remove models from the cache
    Rm(cache::RemoveArgs),
    /// Show a model's metadata, its tensors and the memory that it needs
    Inspect(inspect::Args),
    /// Write a model as a GGUF file, quantized if you like
    Convert(convert::Args),
    /// Split a text into a model's tokens
    Tokenize(tokenize::Args),
    /// Measure how well a model predicts a text
    Perplexity(perplexity::Args),
    /// Measure the speed of reading a prompt and of generating
    Bench(bench::Args),
    /// List the CPU and the GPUs that models can run on
    Devices(devices::Args),
    /// Check each op of a back end against the scalar interpreter
    TestBackendOps(op_tests::Args),
    /// Print a script that lets a shell complete commands and flags
    Completions(completions::Args),
}

fn parse() -> Result<Cli, clap::Error> {
    let mut command = Cli::command();
    let args = short_forms::expand(command.clone(), std::env::args_os())?;
    if let Some(given) = command.clone().ignore_errors(true).try_get_matches_from(&args)?.subcommand_matches("serve") {
        command = command.mut_subcommand("serve", |serve| serve::with_variables(serve, given));
    }
    Cli::from_arg_matches(&command.try_get_matches_from(args)?)
}

fn main() -> ExitCode {
    // Mesa has a Vulkan layer that only sorts the devices, and that prints errors where there is no desktop.
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread has been started.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    let cli = parse().unwrap_or_else(|error| error.exit());
    if !cli.log_disable {
        terminal::show_logs(cli.verbose);
    }
    let result = match cli.command {
        Command::Run(args) => run::main(*args),
        Command::Serve(args) => serve::main(*args, cli.log_disable),
        Command::Glue(args) => glue::main(args),
        Command::Transcribe(args) => transcribe::main(args),
        Command::Pull(model) => cache::pull(&model),
        Command::List => cache::list(),
        Command::Rm(args) => cache::remove(&args),
        Command::Inspect(args) => inspect::main(&args),
        Command::Convert(args) => convert::main(&args),
        Command::Tokenize(args) => tokenize::main(args),
        Command::Perplexity(args) => perplexity::main(&args),
        Command::Bench(args) => bench::main(&args),
        Command::Devices(args) => devices::main(&args),
        Command::TestBackendOps(args) => op_tests::main(args),
        Command::Completions(args) => completions::main(&args, Cli::command()),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // Errors in reading are worded where they happen, so a bare one comes from writing the output.
    match error.downcast_ref::<io::Error>() {
        // The reader has all that it wants, as `head` does.
        Some(error) if error.kind() == ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Some(error) => note!("error: cannot write the output: {error}; send it somewhere else"),
        None => note!("error: {}", terminal::one_line(&format!("{error:#}"))),
    }
    ExitCode::FAILURE
}

#[test]
fn the_flags_are_consistent() {
    Cli::command().debug_assert();
}
