//! Everything that goes to standard error: notes, logs and progress bars.

use std::io::{self, Write};
use std::sync::{Mutex, OnceLock};

use chaski_hub::{Progress, Stage};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

/// `eprintln!`, without the panic when nobody is reading.
macro_rules! note {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($format)*);
    }};
}
pub(crate) use note;

static LOG_FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

pub fn show_logs(verbosity: u8) {
    let level = [Level::WARN, Level::INFO].get(usize::from(verbosity)).copied().unwrap_or(Level::DEBUG);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).without_time().with_target(verbosity > 0);
    let (filter, handle) = reload::Layer::new(own_logs(level.into()));
    tracing_subscriber::registry().with(filter).with(lines).init();
    LOG_FILTER.get_or_init(|| handle);
}

/// Has no effect where no logs are shown.
pub fn set_log_level(level: LevelFilter) {
    if let Some(filter) = LOG_FILTER.get() {
        filter.reload(own_logs(level)).expect("the subscriber is never dropped");
    }
}

fn own_logs(level: LevelFilter) -> Targets {
    Targets::new().with_target("chaski", level)
}

/// Text from a file or a server, with line breaks and terminal controls made harmless.
pub fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

/// Shows a piece of text, faintly if that is on a terminal and `NO_COLOR` allows.
pub fn show_dimmed(text: &str) {
    _ = write!(anstream::stderr(), "\x1b[2m{text}\x1b[22m");
}

/// A sign of life for a terminal. It shows from its first tick until it is dropped.
pub fn spinner(title: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{spinner}} {title}, {{elapsed}}"));
    ProgressBar::new_spinner().with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear)
}

/// A bar for each download and import in turn. Where standard error is no terminal, one line for each.
#[derive(Default)]
pub struct Bars(Mutex<Option<ProgressBar>>);

impl Bars {
    pub fn show(&self, Progress { stage, name, done, total }: Progress<'_>) {
        let verb = match stage {
            Stage::Download => "Downloading",
            Stage::Import => "Converting",
        };
        let title = format!("{verb} {}", one_line(name));
        let mut current = self.0.lock().expect("showing progress does not panic");
        current.take_if(|bar| bar.message() != title);
        let bar = current.get_or_insert_with(|| {
            let template = "{msg} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
            if bar.is_hidden() {
                note!("{title}");
            }
            bar.with_message(title).with_position(done)
        });
        bar.set_length(total.max(done));
        bar.set_position(done);
    }
}
