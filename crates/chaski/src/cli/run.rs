//! `chaski run`: gathers the prompt, and gives one answer or starts a chat.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, anyhow, bail, ensure};
use chaski::{Message, Model};

use crate::flags::{ModelFlags, SpeedFlags};
use crate::sampling::SamplingFlags;
use crate::{chat, input};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    /// What to answer. Text from a pipe goes before it. With neither, a chat starts
    #[arg(value_name = "PROMPT")]
    positional_prompt: Option<String>,

    /// PROMPT, as a flag
    #[arg(short, long, allow_hyphen_values = true, overrides_with = "file")]
    prompt: Option<String>,

    /// Read PROMPT from a file
    #[arg(short, long)]
    file: Option<PathBuf>,

    /// Instructions that come before the chat [also -sys]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, overrides_with = "system_prompt_file")]
    system_prompt: Option<String>,

    /// Read them from a file [also -sysf]
    #[arg(long, value_name = "FILE")]
    system_prompt_file: Option<PathBuf>,

    /// Continue PROMPT as plain text, with no chat template [also -no-cnv]
    #[arg(long, conflicts_with_all = ["system_prompt", "system_prompt_file", "chat_template_file"])]
    no_conversation: bool,

    /// Use this Jinja chat template in place of the model's own
    #[arg(long, value_name = "FILE")]
    chat_template_file: Option<PathBuf>,

    /// The most tokens in a prompt and its reply; 0 for the model's own limit
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    ctx_size: usize,

    #[command(flatten)]
    sampling: SamplingFlags,

    #[command(flatten)]
    speed: SpeedFlags,
}

pub fn main(mut args: Args) -> Result<()> {
    let given = args.given_prompt()?;
    let system = args.system_prompt.take().or(read_prose(&args.system_prompt_file)?).map(Message::system);
    let mut options = args.speed.options().context_size(args.ctx_size);
    if let Some(template) = read_prose(&args.chat_template_file)? {
        options = options.chat_template(template);
    }
    let model = Model::load(args.model.resolve()?, &options)?;
    let (mut messages, options) = (Vec::from_iter(system), args.sampling.options());

    let piped = if io::stdin().is_terminal() { None } else { Some(input::prose(&input::read_stdin()?)) };
    if given.is_none() && piped.is_none() {
        ensure!(!args.no_conversation, "--no-conversation needs a text to continue; give a PROMPT");
        return chat::converse(&model, messages, &options);
    }
    let prompt = Vec::from_iter([piped, given].into_iter().flatten().filter(|text| !text.is_empty())).join("\n\n");
    ensure!(!prompt.is_empty(), "the prompt is empty; give a PROMPT, or leave it out in a terminal to chat");

    // A model without a template is a base model, which continues text and knows no turns.
    let stream = if args.no_conversation || !model.has_chat_template() && messages.is_empty() {
        model.stream_completion(&prompt, &options)?
    } else {
        messages.push(Message::user(prompt));
        model.stream(&messages, &options)?
    };
    chat::print_reply(stream, &AtomicBool::new(false)).map(drop)
}

impl Args {
    fn given_prompt(&mut self) -> Result<Option<String>> {
        let shifted = self.model.take_next_positional().map(|prompt| prompt.into_string()).transpose();
        let shifted = shifted.map_err(|_| anyhow!("PROMPT is not UTF-8 text; check the terminal's encoding"))?;
        let all = [shifted, self.positional_prompt.take(), self.prompt.take(), read_prose(&self.file)?];
        let mut given = all.into_iter().flatten();
        match (given.next(), given.next()) {
            (prompt, None) => Ok(prompt),
            _ => bail!("more than one prompt was given; give one, in quotes if it has spaces"),
        }
    }
}

fn read_prose(path: &Option<PathBuf>) -> Result<Option<String>> {
    path.as_deref().map(|path| Ok(input::prose(&input::read_file(path)?))).transpose()
}
