//! `chaski inspect`.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use chaski_api::PageBytes;
use chaski_graph::PAGE_LEN;
use chaski_models::Model;
use indicatif::{HumanBytes, HumanCount};

use crate::flags::ModelFlags;
use crate::opened::Opened;
use crate::terminal::one_line;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    /// The context to count the memory for; 0 for the model's own
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    ctx_size: u32,
}

pub fn main(args: &Args) -> Result<()> {
    let model = Opened::new(args.model.resolve()?)?;
    let (gguf, out) = (&model.gguf, &mut BufWriter::new(io::stdout().lock()));
    writeln!(out, "{}\n\nMetadata", model.path.display())?;
    for (key, value) in gguf.metadata.iter() {
        writeln!(out, "  {:44} {value}", one_line(key))?;
    }

    let (count, bytes) = gguf.size();
    writeln!(out, "\nTensors ({}, with {} parameters)", gguf.tensors().len(), HumanCount(count))?;
    for tensor in gguf.tensors() {
        let (name, shape, size) =
            (one_line(tensor.name()), format!("{:?}", tensor.shape()), size(tensor.bytes() as u64));
        writeln!(out, "  {name:44} {:5} {shape:18} {size:>11}", tensor.block_type())?;
    }

    writeln!(out, "\nMemory needed\n  weights   {:>11}", size(bytes))?;
    match Model::new(gguf) {
        Ok(runnable) => {
            let context = if args.ctx_size == 0 { runnable.context_len } else { args.ctx_size as usize };
            let page_bytes = PageBytes::of(&runnable.graph, Default::default());
            let [cache, longer] = [context, context + PAGE_LEN].map(|len| page_bytes.of_sequence(&runnable.graph, len));
            let per_token = (longer - cache) / PAGE_LEN as u64;
            writeln!(
                out,
                "  KV cache  {:>11}  for {context} tokens; it grows by {} a token",
                size(cache),
                size(per_token)
            )?;
            writeln!(out, "  total     {:>11}  with the context full", size(cache.saturating_add(bytes)))?;
        }
        Err(cause) => writeln!(out, "\nchaski cannot run this file: {cause}")?,
    }
    Ok(out.flush()?)
}

fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}
