//! `chaski test-backend-ops`.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use chaski_api::OpTests;
use chaski_openvino::Mode;

#[derive(clap::Args)]
pub struct Args {
    /// No effect: testing is the only mode
    #[arg(value_parser = ["test"], hide = true)]
    mode: Option<String>,

    /// A back end such as opencl, or one device such as opencl:0, openvino:GPU or cpu:avx2 [default: the CPU and real GPUs] [also -b, -dev]
    #[arg(long, short_alias = 'b')]
    device: Option<String>,

    /// The ops to test, such as linear,attention [default: all]
    #[arg(short, long)]
    op: Vec<String>,

    /// Only the cases with this in their names, such as Q4_K [default: all]
    #[arg(short, long, value_name = "TEXT")]
    params: Vec<String>,

    /// dynamic, stateful or static [default: the device's own]
    #[arg(long, value_name = "MODE")]
    openvino_mode: Option<Mode>,

    /// The number of threads [default: one for each physical core]
    #[arg(short, long, value_name = "N")]
    threads: Option<usize>,
}

pub fn main(Args { device, op: ops, params, openvino_mode, threads, .. }: Args) -> Result<()> {
    // The exit code holds the verdict even if nobody reads the table to its end.
    let mut written = Ok(());
    let write = |line: &str| {
        if written.is_ok() {
            written = writeln!(io::stdout(), "{line}");
        }
    };
    let failed =
        pollster::block_on(OpTests { device, ops, params, openvino_mode }.run(threads.unwrap_or(0), write))?.failed;
    ensure!(failed == 0, "{failed} of the cases failed; choose another device, and report the table as a bug");
    Ok(written?)
}
