//! `chaski transcribe`: a recording as text, subtitles or JSON.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};

use anyhow::{Result, anyhow, bail};
use chaski::{ErrorKind, Model, Segment, Segments, TranscribeOptions, Transcript};
use chaski_api::Subtitles;
use serde_json::json;

use crate::flags::{ModelFlags, SpeedFlags};
use crate::input;

/// The largest file, in MiB: the most that a WAV file can hold.
const LIMIT: u64 = 4096;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    /// The recording, of up to 12 hours; - for standard input
    file: Option<OsString>,

    /// The spoken language, by its code or English name
    #[arg(short, long, default_value = "auto")]
    language: String,

    /// Write English, whatever is spoken
    #[arg(long)]
    translate: bool,

    /// Text that the speech is taken to follow, which sets spellings and style
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,

    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// Decode exactly as transformers does, even where that invents text, repeats itself or passes over speech
    #[arg(long)]
    no_fallback: bool,

    #[command(flatten)]
    speed: SpeedFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Srt,
    Vtt,
}

pub fn main(mut args: Args) -> Result<()> {
    let (name, file) = match (args.model.take_next_positional(), args.file) {
        (Some(file), None) | (None, Some(file)) => read(file)?,
        _ => bail!("give one FILE to transcribe after the model, or - for standard input"),
    };
    let mut options = TranscribeOptions::new()
        .translate(args.translate)
        .prompt(args.prompt.unwrap_or_default())
        .timestamps(args.format != Format::Text)
        .fallback(!args.no_fallback);
    if args.language != "auto" {
        options = options.language(args.language);
    }
    let model = Model::load(args.model.resolve()?, &args.speed.public_options())?;
    let segments = model.stream_transcript(&file, &options).map_err(|error| match error.kind() {
        ErrorKind::InvalidInput => anyhow!("{name}: {error}"),
        _ => error.into(),
    })?;
    drop(file);
    match args.format {
        Format::Text => print_text(segments),
        Format::Json => print_json(&segments.into_transcript()?),
        Format::Srt => print_subtitles(segments, Subtitles::Srt),
        Format::Vtt => print_subtitles(segments, Subtitles::Vtt),
    }
}

fn read(path: OsString) -> Result<(String, Vec<u8>)> {
    let (name, source): (_, io::Result<Box<dyn io::Read>>) = match path.to_str() {
        Some("-") => ("standard input".into(), Ok(Box::new(io::stdin()))),
        _ => (path.to_string_lossy(), File::open(&path).map(|file| Box::new(file) as _)),
    };
    let bytes = input::read_bytes(&name, source, "an audio", LIMIT)?;
    Ok((name.into_owned(), bytes))
}

fn print_text(segments: Segments) -> Result<()> {
    let mut out = io::stdout().lock();
    for (index, segment) in segments.enumerate() {
        let text = segment?.text;
        write!(out, "{}", if index == 0 { text.trim_start() } else { &text })?;
        out.flush()?;
    }
    Ok(writeln!(out)?)
}

fn print_subtitles(segments: Segments, format: Subtitles) -> Result<()> {
    let mut out = io::stdout().lock();
    write!(out, "{}", format.header())?;
    for (index, segment) in segments.enumerate() {
        let Segment { start, end, text, .. } = segment?;
        write!(out, "{}", format.cue(index, start, end, &text))?;
    }
    Ok(())
}

fn print_json(Transcript { text, language, duration, segments, .. }: &Transcript) -> Result<()> {
    let seconds = |time: &std::time::Duration| time.as_millis() as f64 / 1000.0;
    let to_json = |part: &Segment| json!({"start": seconds(&part.start), "end": seconds(&part.end), "text": part.text});
    let segments = Vec::from_iter(segments.iter().map(to_json));
    let transcript = json!({"text": text, "language": language, "duration": seconds(duration), "segments": segments});
    Ok(writeln!(io::stdout(), "{transcript}")?)
}
