//! `chaski completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

#[derive(clap::Args)]
#[command(after_help = "Example, for ~/.bashrc:\n  source <(chaski completions bash)")]
pub struct Args {
    /// The shell to write a script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn main(args: &Args, mut cli: Command) -> Result<()> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "chaski", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
