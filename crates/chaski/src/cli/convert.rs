//! `chaski convert`.

use std::path::PathBuf;

use anyhow::Result;
use chaski_hub::convert::{Quantization, convert};
use chaski_hub::{Progress, Stage};

use crate::flags::ModelFlags;
use crate::terminal::{Bars, note};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: ModelFlags,

    /// F32, F16, BF16, Q8_0, Q4_0, Q4_K_M, Q5_K_M or Q6_K [default: the source's own precision]
    #[arg(long = "type", alias = "outtype", value_name = "TYPE")]
    quantization: Option<String>,

    /// The GGUF file to write
    #[arg(short, long, alias = "outfile", value_name = "OUT.gguf")]
    output: PathBuf,
}

pub fn main(args: &Args) -> Result<()> {
    let quantization = args.quantization.as_deref().map(str::parse::<Quantization>).transpose()?;
    let source = args.source.hub()?.source(args.source.name()?)?;
    let (bars, name) = (Bars::default(), args.source.name()?.display().to_string());
    let progress = |done, total| bars.show(Progress { stage: Stage::Import, name: &name, done, total });
    convert(&source, &args.output, quantization, &progress)?;
    drop(bars);
    note!("Wrote {}", args.output.display());
    Ok(())
}
