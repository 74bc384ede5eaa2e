//! `chaski convert`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use chaski_hub::convert::{Quantization, convert, convert_projector, has_projector};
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

    /// The GGUF file to write. A model that sees or hears also gives mmproj-OUT.gguf beside it
    #[arg(short, long, alias = "outfile", value_name = "OUT.gguf")]
    output: PathBuf,
}

pub fn main(args: &Args) -> Result<()> {
    let quantization = args.quantization.as_deref().map(str::parse::<Quantization>).transpose()?;
    let source = args.source.hub()?.source(args.source.name()?)?;
    let name = args.source.name()?.display().to_string();
    write(&name, &args.output, |progress| convert(&source, &args.output, quantization, progress))?;
    if has_projector(&source) {
        let mut file_name = OsString::from("mmproj-");
        file_name.push(args.output.file_name().unwrap_or_default());
        let target = args.output.with_file_name(file_name);
        write(&name, &target, |progress| convert_projector(&source, &target, progress))?;
    }
    Ok(())
}

fn write<E>(name: &str, target: &Path, run: impl FnOnce(&(dyn Fn(u64, u64) + Sync)) -> Result<(), E>) -> Result<(), E> {
    let bars = Bars::default();
    run(&|done, total| bars.show(Progress { stage: Stage::Import, name, done, total }))?;
    drop(bars);
    note!("Wrote {}", target.display());
    Ok(())
}
