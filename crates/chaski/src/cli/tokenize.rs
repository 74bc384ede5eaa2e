//! `chaski tokenize`, with the output of `llama-tokenize`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use chaski_text::{EncodeOptions, Tokenizer};

use crate::flags::ModelFlags;
use crate::input::{self, CORPUS_LIMIT};
use crate::opened::Opened;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    /// The text
    #[arg(short, long, allow_hyphen_values = true, overrides_with_all = ["file", "stdin"])]
    prompt: Option<String>,

    /// Read the text from a file, with every space and line end as it is
    #[arg(short, long, overrides_with = "stdin")]
    file: Option<PathBuf>,

    /// Read the text from standard input; the default for a pipe
    #[arg(long)]
    stdin: bool,

    /// Print only the ids, as a JSON array
    #[arg(long)]
    ids: bool,

    /// Leave out BOS, and whatever else the model puts around a text
    #[arg(long)]
    no_bos: bool,

    /// Treat the names of control tokens as text
    #[arg(long)]
    no_parse_special: bool,

    /// No effect: a backslash is always a backslash
    #[arg(long)]
    no_escape: bool,

    /// Print the number of tokens too
    #[arg(long)]
    show_count: bool,
}

pub fn main(args: Args) -> Result<()> {
    let model = Opened::new(args.model.resolve()?)?;
    let tokenizer = model.named(Tokenizer::new(&model.gguf.metadata))?;
    let text = match (args.prompt, &args.file) {
        (Some(prompt), _) => prompt,
        (_, Some(file)) => input::read_file(file, CORPUS_LIMIT)?,
        _ if args.stdin || !io::stdin().is_terminal() => input::read_stdin(CORPUS_LIMIT)?,
        _ => bail!("no text was given; use -p TEXT, -f FILE or a pipe"),
    };
    let tokens =
        tokenizer.encode(&text, EncodeOptions { add_special: !args.no_bos, parse_special: !args.no_parse_special });

    let mut out = BufWriter::new(io::stdout().lock());
    if args.ids {
        writeln!(out, "{tokens:?}")?;
    } else {
        for &token in &tokens {
            writeln!(out, "{token:6} -> '{}'", String::from_utf8_lossy(tokenizer.piece(token)))?;
        }
    }
    if args.show_count {
        writeln!(out, "Total number of tokens: {}", tokens.len())?;
    }
    Ok(out.flush()?)
}
