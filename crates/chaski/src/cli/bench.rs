//! `chaski bench`, with the meanings of `llama-bench`. It times real requests: scheduling and sampling count too.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use chaski_api::{LoadOptions, Loaded};
use chaski_engine::{Event, Request};
use serde_json::{Value, json};

use crate::flags::{BatchFlags, ModelFlags};
use crate::moments::Moments;
use crate::opened::Opened;

const MAX_TOKENS: usize = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = "-p, -n, -d, -t and -ngl take lists, as in -p 128,512. Every combination is measured.")]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    /// Time reading a prompt of N tokens; 0 to skip
    #[arg(short = 'p', long, value_name = "N", default_value = "512", value_delimiter = ',', action = clap::ArgAction::Set)]
    n_prompt: Vec<u32>,

    /// Time generating N tokens; 0 to skip
    #[arg(short = 'n', long, value_name = "N", default_value = "128", value_delimiter = ',', action = clap::ArgAction::Set)]
    n_gen: Vec<u32>,

    /// Start with N tokens in the context
    #[arg(short = 'd', long, value_name = "N", default_value = "0", value_delimiter = ',', action = clap::ArgAction::Set)]
    n_depth: Vec<u32>,

    /// The number of threads; 0 for one for each physical core
    #[arg(short, long, value_name = "N", default_value = "0", value_delimiter = ',', action = clap::ArgAction::Set)]
    threads: Vec<usize>,

    /// How often to time each test
    #[arg(short, long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    repetitions: u32,

    /// The format of the results
    #[arg(short, long, value_enum, default_value_t = Format::Md)]
    output: Format,

    /// Skip the untimed first run of each test
    #[arg(long)]
    no_warmup: bool,

    #[command(flatten)]
    batch: BatchFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Md,
    Json,
    Jsonl,
}

/// Either `prompt` or `generate` is zero.
#[derive(Clone, Copy)]
struct Test {
    prompt: usize,
    generate: usize,
    depth: usize,
}

pub fn main(args: &Args) -> Result<()> {
    let tests = args.tests();
    ensure!(!tests.is_empty(), "there is nothing to measure; give -p or -n a number above 0");
    let longest = tests.iter().map(|test| test.depth + test.prompt + test.generate).max().unwrap_or(0);
    ensure!(longest <= MAX_TOKENS, "a test of {longest} tokens is past the limit of {MAX_TOKENS}; lower -p, -n or -d");
    let (model, options) =
        (Opened::new(args.model.resolve()?)?, LoadOptions { context_size: longest, ..args.batch.options() });
    let (mut out, mut rows) = (io::stdout().lock(), Vec::new());
    let setups = |offload| args.threads.iter().map(move |&threads| (offload, threads));
    for (offload, threads) in args.batch.offloads().into_iter().flat_map(setups) {
        let loaded =
            model.named(chaski_api::load(&model.gguf, &LoadOptions { offload, threads, ..options.clone() }))?;
        let mut bench = Bench { model: &model, loaded, runs: 0 };
        for &test in &tests {
            let row = bench.measure(test, args)?;
            match args.output {
                Format::Md => write_markdown(&mut out, test, &row, rows.is_empty())?,
                Format::Jsonl => writeln!(out, "{row}")?,
                Format::Json => {}
            }
            rows.push(row);
        }
    }
    if args.output == Format::Json {
        writeln!(out, "{:#}", Value::Array(rows))?;
    }
    Ok(())
}

impl Args {
    fn tests(&self) -> Vec<Test> {
        let shapes = || self.n_prompt.iter().map(|&n| (n, 0)).chain(self.n_gen.iter().map(|&n| (0, n)));
        let at_depth = |&depth: &u32| {
            let test = move |(prompt, generate)| Test {
                prompt: prompt as usize,
                generate: generate as usize,
                depth: depth as usize,
            };
            shapes().filter(|&shape| shape != (0, 0)).map(test)
        };
        self.n_depth.iter().flat_map(at_depth).collect()
    }
}

struct Bench<'a> {
    model: &'a Opened,
    loaded: Loaded,
    runs: usize,
}

impl Bench<'_> {
    /// A row with the field names of `llama-bench`.
    fn measure(&mut self, test: Test, args: &Args) -> Result<Value> {
        let context = self.fresh_tokens(test.depth);
        if !args.no_warmup {
            self.time(&context, Test { generate: test.generate.min(1), ..test })?;
        }
        let samples = (0..args.repetitions).map(|_| self.time(&context, test)).collect::<Result<Vec<_>>>()?;
        let (nanoseconds, rates): (Vec<u64>, Vec<f64>) = samples.into_iter().unzip();
        let (time, rate) =
            (Moments::from_iter(nanoseconds.iter().map(|&ns| ns as f64)), Moments::from_iter(rates.clone()));
        let (parameters, bytes) = self.model.gguf.size();
        Ok(json!({
            "model_filename": self.model.path.to_string_lossy(), "model_size": bytes, "model_n_params": parameters,
            "backends": self.loaded.about.device, "n_threads": self.loaded.about.threads, "n_ubatch": self.loaded.limits.batch_len,
            "n_prompt": test.prompt, "n_gen": test.generate, "n_depth": test.depth,
            "avg_ns": time.mean() as u64, "stddev_ns": time.deviation() as u64,
            "avg_ts": rate.mean(), "stddev_ts": rate.deviation(),
            "samples_ns": nanoseconds, "samples_ts": rates,
        }))
    }

    /// Nanoseconds, and tokens a second. Generating N tokens is N steps of one row, the first on a one-token prompt.
    fn time(&mut self, context: &[u32], test: Test) -> Result<(u64, f64)> {
        // Each time, since a back end that cannot trim its cache has to read the context again.
        if test.depth > 0 {
            self.run(context.to_vec(), 0)?;
        }
        let prompt = [context, &self.fresh_tokens(test.prompt.max(1))].concat();
        let start = Instant::now();
        let computed = self.run(prompt, test.generate.max(1))?;
        let time = start.elapsed();
        Ok((time.as_nanos() as u64, computed as f64 / time.as_secs_f64()))
    }

    /// Returns the number of rows that were computed, which leaves out any that came from the cache.
    fn run(&mut self, prompt: Vec<u32>, generate: usize) -> Result<usize> {
        let rows = prompt.len() + generate.saturating_sub(1);
        let request = Request { prompt, max_tokens: Some(generate), ..Request::default() };
        Ok(match self.model.run(&mut self.loaded.engine, request)?.first() {
            Some(Event::Started { cached_tokens }) => rows - cached_tokens,
            _ => rows,
        })
    }

    /// Tokens from all over the vocabulary, which start differently each time, so that the cache has not seen them.
    fn fresh_tokens(&mut self, count: usize) -> Vec<u32> {
        const STRIDE: u64 = 7919;
        self.runs += 1;
        let (first, vocab_size) = (self.runs as u64, self.loaded.limits.vocab_size as u64);
        (0..count as u64).map(|index| ((first + index * STRIDE) % vocab_size) as u32).collect()
    }
}

fn write_markdown(out: &mut impl Write, test: Test, row: &Value, with_header: bool) -> io::Result<()> {
    let mut line = |[backend, threads, test, rate]: [&str; 4]| {
        writeln!(out, "| {backend:14} | {threads:>7} | {test:>15} | {rate:>17} |")
    };
    if with_header {
        line(["backend", "threads", "test", "t/s"])?;
        line(["---", "--:", "--:", "--:"])?;
    }
    let kind = if test.prompt > 0 { format!("pp{}", test.prompt) } else { format!("tg{}", test.generate) };
    let name = if test.depth > 0 { format!("{kind} @ d{}", test.depth) } else { kind };
    let [mean, deviation] = ["avg_ts", "stddev_ts"].map(|field| row[field].as_f64().unwrap_or(f64::NAN));
    line([
        row["backends"].as_str().unwrap_or_default(),
        &row["n_threads"].to_string(),
        &name,
        &format!("{mean:.2} ± {deviation:.2}"),
    ])
}
