//! `chaski pull`, `list` and `rm`.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use chaski_hub::Hub;
use indicatif::HumanBytes;

use crate::flags::ModelFlags;
use crate::opened::Opened;
use crate::terminal::{note, one_line};

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// A name from `chaski list`. Without :TYPE, everything cached for the repo goes
    #[arg(value_name = "MODEL", required = true)]
    models: Vec<OsString>,
}

pub fn pull(model: &ModelFlags) -> Result<()> {
    let path = model.hub()?.pull(model.name()?)?;
    let opened = Opened::new(path)?;
    Ok(writeln!(io::stdout(), "{}", opened.path.display())?)
}

pub fn list() -> Result<()> {
    let hub = Hub::from_env()?;
    let models = hub.list()?;
    if models.is_empty() {
        note!("No models are cached. `chaski pull owner/repo[:TYPE]` fetches one.");
    }
    let width = models.iter().map(|model| model.name.chars().count()).max().unwrap_or(0);
    for model in models {
        writeln!(io::stdout(), "{:width$}  {:>11}", one_line(&model.name), HumanBytes(model.bytes).to_string())?;
    }
    for (name, bytes) in hub.unfinished() {
        let (name, bytes) = (one_line(&name), HumanBytes(bytes));
        note!("{name} has {bytes} of unfinished downloads. `chaski pull` resumes them, and `chaski rm` removes them.");
    }
    Ok(())
}

pub fn remove(args: &RemoveArgs) -> Result<()> {
    let hub = Hub::from_env()?;
    for model in &args.models {
        let freed = hub.remove(model)?;
        writeln!(io::stdout(), "Removed {} and freed {}.", model.display(), HumanBytes(freed))?;
    }
    Ok(())
}
