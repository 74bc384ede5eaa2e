//! `chaski serve`.

mod environment;
mod ignored;
mod loading;
mod network;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use chaski_api::{LoadOptions, ProjectorFile, Service, ServiceOptions, given_template};
use chaski_engine::Engine;
use chaski_server::Server;
use indicatif::HumanBytes;
use serde_json::{Map, Value};

pub use self::environment::with_variables;
use crate::adapters::AdapterFlags;
use crate::drafts::DraftFlags;
use crate::flags::{ModelFlags, ProjectorFlags};
use crate::input;
use crate::opened::Opened;
use crate::sampling::SamplingFlags;
use crate::terminal::{note, one_line};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelFlags,

    #[command(flatten)]
    projector: ProjectorFlags,

    #[command(flatten)]
    adapters: AdapterFlags,

    #[command(flatten)]
    drafts: DraftFlags,

    #[command(flatten)]
    network: network::Flags,

    #[command(flatten)]
    service: ServiceFlags,

    #[command(flatten)]
    loading: loading::Flags,

    #[command(flatten)]
    sampling: SamplingFlags,

    #[command(flatten)]
    ignored: ignored::Flags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Answers")]
struct ServiceFlags {
    /// The model's names in answers, separated by commas [default: MODEL]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    alias: Vec<String>,

    /// Labels for the model in /v1/models, separated by commas
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,

    /// End a reply before this text, unless its request has stop strings; may be given several times
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    reverse_prompt: Vec<String>,

    /// Embed, even with a model that was not made for it
    #[arg(long, alias = "embedding")]
    embeddings: bool,

    /// The p-norm that becomes 1 in a vector; 0 for the range of 16-bit integers, -1 for none [default: 2]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    embd_normalize: Option<i32>,

    /// Rerank, even with a language model, by how likely it is to say yes
    #[arg(long, alias = "rerank")]
    reranking: bool,

    /// A Jinja chat template, or chatml, in place of the model's own
    #[arg(long, value_name = "JINJA")]
    chat_template: Option<String>,

    /// The same, from a file
    #[arg(long, value_name = "FILE", overrides_with = "chat_template")]
    chat_template_file: Option<PathBuf>,

    /// Show the model its reasoning of earlier turns, where the template has a switch for that
    #[arg(long)]
    reasoning_preserve: bool,

    /// Leave that reasoning out [default: as the template does]
    #[arg(long, overrides_with = "reasoning_preserve")]
    no_reasoning_preserve: bool,

    /// When a reply fills the context, drop old tokens and go on
    #[arg(long)]
    context_shift: bool,

    /// End the reply instead, as is the default
    #[arg(long, overrides_with = "context_shift")]
    no_context_shift: bool,

    /// How many prompt tokens a context shift keeps; -1 for all
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    keep: i64,

    #[command(flatten)]
    chat: crate::chat_flags::ChatFlags,
}

impl ServiceFlags {
    fn template(&self) -> Result<Option<String>> {
        let Some(text) = &self.chat_template else { return input::read_template(self.chat_template_file.as_deref()) };
        let advice = "leave the flag out to use the model's own, or give --chat-template-file";
        let source = given_template(text)
            .ok_or_else(|| anyhow!("the only built-in template is chatml, not {text:?}; {advice}"))?;
        Ok(Some(source.to_owned()))
    }

    fn template_variables(&self) -> Map<String, Value> {
        let mut variables = self.chat.template_variables();
        if self.reasoning_preserve || self.no_reasoning_preserve {
            // Each family has its own name for the switch.
            variables.insert("preserve_thinking".to_owned(), self.reasoning_preserve.into());
            let opposites = ["clear_thinking", "truncate_history_thinking", "drop_thinking"];
            variables.extend(opposites.map(|name| (name.to_owned(), self.no_reasoning_preserve.into())));
        }
        variables
    }
}

pub fn main(args: Args, is_quiet: bool) -> Result<()> {
    let (options, name) = (args.network.options()?, args.model.name()?.to_string_lossy().into_owned());
    let ([image_min_tokens, image_max_tokens], chat_template) =
        (args.projector.image_tokens(), args.service.template()?);
    let drafts = args.drafts.options()?;
    let loading = LoadOptions { chat_template, image_min_tokens, image_max_tokens, ..args.loading.options(drafts)? };
    let (host, port) = args.network.address();
    let server = Server::bind(host, port)
        .map_err(|cause| anyhow!("cannot listen on {host}, port {port}: {cause}; choose another --host or --port"))?;
    let address = server.address()?;
    if !address.ip().is_loopback() && options.access.keys.is_empty() {
        tracing::warn!("anyone who can reach {address} can use the model; set --api-key to prevent that");
    }
    args.ignored.log();
    // A port that the system chose is of no use untold.
    if !is_quiet || port == 0 {
        note!("Listening on http://{address}{}", options.prefix);
    }
    let is_context_chosen = loading.context_size > 0;
    let on_ready = move |service: &Service| {
        if !is_quiet {
            announce(service, is_context_chosen);
        }
    };
    let service = service_options(name, &args.service, &args.sampling, options.media_urls.is_some());
    server.run(options, move || load(&args, loading, service), on_ready)
}

fn service_options(
    name: String,
    flags: &ServiceFlags,
    sampling: &SamplingFlags,
    fetches_media: bool,
) -> ServiceOptions {
    ServiceOptions {
        names: if flags.alias.is_empty() { vec![name] } else { flags.alias.clone() },
        tags: flags.tags.iter().map(|tag| tag.trim().to_owned()).collect(),
        path: String::new(),
        started: jiff::Timestamp::now().as_second(),
        sampling: sampling.fields(),
        max_tokens: sampling.max_tokens(),
        stop: flags.reverse_prompt.iter().map(|text| text.replace("\\n", "\n").replace("\\t", "\t")).collect(),
        checks_template: flags.chat_template.is_some() || flags.chat_template_file.is_some(),
        template_variables: flags.template_variables(),
        chat: flags.chat.options(),
        context_shift: flags.context_shift,
        keep: flags.keep,
        embeddings: flags.embeddings,
        embedding_norm: flags.embd_normalize,
        reranking: flags.reranking,
        fetches_media,
        media_marker: None,
    }
}

fn load(args: &Args, mut loading: LoadOptions, options: ServiceOptions) -> Result<(Arc<Service>, Engine)> {
    let (model, hub) = (Opened::new(args.model.resolve()?)?, args.model.hub()?);
    loading.adapters = args.adapters.open(&hub, &model.path)?;
    loading.drafts.model = args.drafts.open(&hub)?;
    let (path, is_named) = (args.projector.resolve(&args.model)?, args.projector.mmproj.is_some());
    let file = path.as_ref().map(|path| ProjectorFile::open(path, is_named));
    let loaded = match (chaski_api::load_with(&model.gguf, file, &loading), path) {
        (Err(chaski_api::Error::Projector(cause)), Some(path)) => bail!("{}: {cause}", path.display()),
        (loaded, _) => model.loaded(loaded)?,
    };
    let options = ServiceOptions { path: model.path.display().to_string(), ..options };
    Ok((model.named(Service::new(loaded.language, loaded.limits, loaded.about, options))?, loaded.engine))
}

fn announce(service: &Service, is_context_chosen: bool) {
    let (limits, about) = (service.limits(), service.about());
    note!("Serving {} on {}, {} threads", one_line(service.name()), about.device, about.threads);
    if let [first, rest @ ..] = &service.modalities()[..] {
        note!("It takes {first}{} input", String::from_iter(rest.iter().map(|kind| format!(" and {kind}"))));
    }
    let is_cut = !is_context_chosen && limits.context_len < about.trained_context_len;
    let cut = is_cut.then(|| format!(" (memory allows no more of the model's {})", about.trained_context_len));
    let cache = HumanBytes(about.page_bytes.total(limits.pages()));
    let sharing = (!limits.is_encoder).then(|| format!(", {} at once, in a cache of up to {cache}", limits.parallel));
    note!(
        "Context of {} tokens for each request{}{}",
        limits.context_len,
        cut.unwrap_or_default(),
        sharing.unwrap_or_default()
    );
}
