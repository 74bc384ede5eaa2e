//! `chaski perplexity`, by the method of `llama-perplexity`: the text is cut into chunks of one context, and in each
//! the tokens after the middle are scored.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use chaski_api::LoadOptions;
use chaski_engine::{Event, Request};
use chaski_text::EncodeOptions;

use crate::adapters::AdapterFlags;
use crate::flags::{ModelFlags, SpeedFlags, non_negative};
use crate::input::{self, CORPUS_LIMIT};
use crate::moments::Moments;
use crate::opened::Opened;
use crate::terminal::note;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    /// The text
    #[arg(short, long)]
    file: PathBuf,

    /// The number of tokens in a chunk
    #[arg(short, long, value_name = "N", default_value_t = 512, value_parser = clap::value_parser!(u32).range(4..))]
    ctx_size: u32,

    /// The most chunks to score; -1 for all
    #[arg(long, value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    chunks: isize,

    #[command(flatten)]
    adapters: AdapterFlags,

    #[command(flatten)]
    speed: SpeedFlags,
}

pub fn main(args: &Args) -> Result<()> {
    let (text, chunk_len) = (input::prose(&input::read_file(&args.file, CORPUS_LIMIT)?), args.ctx_size as usize);
    let model = Opened::new(args.model.resolve()?)?;
    let adapters = args.adapters.open(&args.model.hub()?, &model.path)?;
    let scales = Vec::from_iter(adapters.iter().map(|adapter| adapter.scale));
    let options = LoadOptions { context_size: chunk_len, adapters, ..args.speed.options() };
    let mut loaded = model.loaded(chaski_api::load(&model.gguf, &options))?;
    let tokenizer = loaded.language.tokenizer();
    let tokens = tokenizer.encode(&text, EncodeOptions { add_special: true, parse_special: false });
    let (file, count) = (args.file.display(), tokens.len());
    ensure!(
        count >= chunk_len,
        "{file}: has {count} tokens, but a chunk takes {chunk_len}; use more text or a lower -c"
    );
    let chunks = tokens.chunks_exact(chunk_len).take(non_negative(args.chunks).unwrap_or(usize::MAX));
    let chunk_count = chunks.len();
    ensure!(chunk_count > 0, "--chunks 0 leaves nothing to score; give at least 1");

    let mut surprise = Moments::default();
    for (index, chunk) in chunks.enumerate() {
        let mut prompt = chunk.to_vec();
        prompt[0] = tokenizer.bos().filter(|_| tokenizer.adds_bos()).unwrap_or(chunk[0]);
        let scored_tokens = chunk_len - 1 - chunk_len / 2;
        let request =
            Request { prompt, max_tokens: Some(0), scored_tokens, adapters: scales.clone(), ..Request::default() };
        for event in model.run(&mut loaded.engine, request)? {
            if let Event::Scored(logprobs) = event {
                surprise.add(-f64::from(logprobs.chosen));
            }
        }
        ensure!(
            surprise.mean().is_finite(),
            "{}: gives no finite scores; download or convert it again",
            model.path.display()
        );
        note!("[{}/{chunk_count}] {:.4}", index + 1, surprise.mean().exp());
    }
    let perplexity = surprise.mean().exp();
    Ok(writeln!(
        io::stdout(),
        "Final estimate: PPL = {perplexity:.4} +/- {:.5}",
        perplexity * surprise.standard_error()
    )?)
}
