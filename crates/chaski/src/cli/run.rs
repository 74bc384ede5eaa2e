//! `chaski run`: gathers the prompt, and gives one answer or starts a chat.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, anyhow, bail, ensure};
use chaski::{LoadOptions, Message, Model};

use crate::adapters::AdapterFlags;
use crate::attachment::{self, Attachment, MediaFlags, NO_PROJECTOR};
use crate::chat;
use crate::chat_flags::ChatFlags;
use crate::constraints::ConstraintFlags;
use crate::disk_cache::DiskCacheFlags;
use crate::drafts::DraftFlags;
use crate::flags::{ModelFlags, ProjectorFlags, SpeedFlags};
use crate::input::{self, PROMPT_LIMIT, read_prose};
use crate::sampling::SamplingFlags;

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
    chat: ChatFlags,

    #[command(flatten)]
    constraints: ConstraintFlags,

    #[command(flatten)]
    media: MediaFlags,

    #[command(flatten)]
    projector: ProjectorFlags,

    #[command(flatten)]
    adapters: AdapterFlags,

    #[command(flatten)]
    drafts: DraftFlags,

    #[command(flatten)]
    disk_cache: DiskCacheFlags,

    #[command(flatten)]
    sampling: SamplingFlags,

    #[command(flatten)]
    speed: SpeedFlags,

    #[command(flatten)]
    _implied: ImpliedFlags,
}

/// Flags of llama.cpp that ask for what `run` does anyway.
#[derive(clap::Args)]
#[command(next_help_heading = "Accepted from llama.cpp, with no effect")]
struct ImpliedFlags {
    /// The chat template is used by default [also -cnv]
    #[arg(long, overrides_with = "no_conversation")]
    conversation: bool,

    /// A PROMPT always gets one answer [also -st]
    #[arg(long)]
    single_turn: bool,

    /// Templates are always Jinja
    #[arg(long)]
    jinja: bool,

    /// The prompt is never printed
    #[arg(long)]
    no_display_prompt: bool,

    /// There is no warm-up
    #[arg(long)]
    no_warmup: bool,
}

/// Ctrl-C is seen between batches, so a chat keeps them short.
const CHAT_BATCH_SIZE: usize = 96;

pub fn main(mut args: Args) -> Result<()> {
    let given = args.given_prompt()?;
    let system = args.system_prompt.take().or(read_prose(args.system_prompt_file.as_deref())?).map(Message::system);
    let (is_chat, speed) = (given.is_none() && io::stdin().is_terminal(), args.speed.options());
    ensure!(!(is_chat && args.no_conversation), "--no-conversation needs a text to continue; give a PROMPT");
    let batch_size = if is_chat && speed.batch_size == 0 { CHAT_BATCH_SIZE } else { speed.batch_size };
    let mut options = args.speed.public_options().context_size(args.ctx_size).batch_size(batch_size);
    if let Some(template) = input::read_template(args.chat_template_file.as_deref())? {
        options = options.chat_template(template);
    }
    let attachments = args.media.read()?;
    ensure!(
        attachments.is_empty() || !args.no_conversation,
        "--no-conversation continues plain text, which has no place for an image or audio; leave it out"
    );
    let replying = args.sampling.options().with_chat_flags(args.chat.options(), args.chat.template_variables());
    let (options, model) = (args.constraints.add_to(replying)?, args.load(options, &attachments, is_chat)?);
    attachment::check(&model, &attachments)?;
    let mut messages = Vec::from_iter(system);
    if is_chat {
        return chat::converse(&model, messages, attachments, &options);
    }

    let piped = if io::stdin().is_terminal() { None } else { Some(input::prose(&input::read_stdin(PROMPT_LIMIT)?)) };
    let prompt = Vec::from_iter([piped, given].into_iter().flatten().filter(|text| !text.is_empty())).join("\n\n");
    let has_media = !attachments.is_empty();
    ensure!(
        !prompt.is_empty() || has_media,
        "the prompt is empty; give a PROMPT, or leave it out in a terminal to chat"
    );

    // A model without a template is a base model, which continues text and knows no turns.
    let stream = if args.no_conversation || !model.has_chat_template() && messages.is_empty() && !has_media {
        model.stream_completion(&prompt, &options)?
    } else {
        messages.push(attachment::user_message(prompt, &attachments));
        model
            .stream(&messages, &options)
            .map_err(|error| anyhow!(attachment::explain(&error, &messages, &attachments)))?
    };
    chat::print_reply(stream, &AtomicBool::new(false)).map(drop)
}

impl Args {
    fn load(&self, options: LoadOptions, attachments: &[Attachment], is_chat: bool) -> Result<Model> {
        let [fewest, most] = self.projector.image_tokens();
        let options = options.image_min_tokens(fewest).image_max_tokens(most);
        let (path, hub) = (self.model.resolve()?, self.model.hub()?);
        let options = self.adapters.add_to(self.disk_cache.add_to(options), &hub, &path)?;
        // The library finds in the cache what was fetched here, with a progress bar.
        let options = self.drafts.add_to(options, &hub)?.offline(true);
        let is_required = self.projector.mmproj.is_some() || !attachments.is_empty();
        // One answer to a text has no use for a projector.
        let projector = if is_required || is_chat { self.projector.resolve(&self.model)? } else { None };
        Ok(match (projector, attachments) {
            (None, []) => Model::load(path, &options.no_projector())?,
            (None, [first, ..]) => bail!("{}: {NO_PROJECTOR}", first.path.display()),
            (Some(projector), _) if is_required => Model::load(path, &options.projector(projector))?,
            // The library finds both in the cache now, and chats without a projector that it cannot use.
            (Some(_), _) => Model::load(self.model.name()?, &options)?,
        })
    }

    fn given_prompt(&mut self) -> Result<Option<String>> {
        let shifted = self.model.take_next_positional().map(|prompt| prompt.into_string()).transpose();
        let shifted = shifted.map_err(|_| anyhow!("PROMPT is not UTF-8 text; check the terminal's encoding"))?;
        let all = [shifted, self.positional_prompt.take(), self.prompt.take(), read_prose(self.file.as_deref())?];
        let mut given = all.into_iter().flatten();
        match (given.next(), given.next()) {
            (prompt, None) => Ok(prompt),
            _ => bail!("more than one prompt was given; give one, in quotes if it has spaces"),
        }
    }
}
