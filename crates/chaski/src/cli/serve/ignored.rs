//! llama-server's flags that have nothing to do here. They are taken, so that its command lines still work.

use clap::{Arg, ArgAction, ArgMatches, Command, Error, FromArgMatches};

const ONLY_THREADS: &str = "-t is the one thread setting";

/// Flags, of which those that end in `=` take a value, and why they have no effect.
const IGNORED: &[(&[&str], &str)] = &[
    (&["jinja", "no-jinja"], "templates are always Jinja"),
    (&["mmap", "no-mmap"], "the file is always mapped, and its weights are repacked as far as they fit"),
    (&["warmup", "no-warmup"], "nothing is left to prepare after loading, so there is no warm-up run"),
    (&["cont-batching", "no-cont-batching"], "batching is always continuous, and never changes a reply"),
    (&["metrics", "slots", "ui", "webui"], "this is on by default"),
    (&["no-slots"], "/slots is always served, and shows nothing of any request"),
    (&["slot-prompt-similarity=", "kv-unified", "no-kv-unified"], "all requests share one cache"),
    (
        &["cache-prompt", "no-cache-prompt", "cache-reuse=", "cache-ram=", "cache-idle-slots", "no-cache-idle-slots"],
        "prompts are always cached, exactly, within --kv-memory and --cache-dir",
    ),
    (&["slot-save-path="], "there are no slots to save; --cache-dir keeps all prompts on disk"),
    (&["threads-batch=", "threads-http=", "numa=", "prio=", "prio-batch=", "poll=", "poll-batch="], ONLY_THREADS),
    (
        &["cpu-mask=", "cpu-range=", "cpu-strict=", "cpu-mask-batch=", "cpu-range-batch=", "cpu-strict-batch="],
        ONLY_THREADS,
    ),
    (&["backend-sampling"], "a GPU picks out the candidates whenever that leaves the reply the same"),
    (&["op-offload", "no-op-offload", "no-host"], "an op runs where its weights are"),
    (
        &[
            "spec-draft-threads-batch=",
            "threads-batch-draft=",
            "spec-draft-prio=",
            "prio-draft=",
            "spec-draft-prio-batch=",
            "prio-batch-draft=",
            "spec-draft-poll=",
            "poll-draft=",
            "spec-draft-poll-batch=",
            "poll-batch-draft=",
            "spec-draft-cpu-mask=",
            "cpu-mask-draft=",
            "spec-draft-cpu-mask-batch=",
            "cpu-mask-batch-draft=",
            "spec-draft-cpu-range=",
            "cpu-range-draft=",
            "spec-draft-cpu-range-batch=",
            "cpu-range-batch-draft=",
            "spec-draft-cpu-strict=",
            "cpu-strict-draft=",
            "spec-draft-cpu-strict-batch=",
            "cpu-strict-batch-draft=",
        ],
        "-td is the draft model's one thread setting",
    ),
    (&["ctx-size-draft="], "a draft model has the context of its model"),
    (&["spec-draft-n-ubatch="], "a draft model has the batch size of its model"),
    (
        &["spec-draft-sampling=", "spec-draft-backend-sampling", "no-spec-draft-backend-sampling"],
        "a draft is drawn with its request's samplers, and never changes a reply",
    ),
    (&["lookup-cache-static=", "lookup-cache-dynamic="], "n-grams come from each request's own context"),
    (&["spec-draft-p-split=", "draft-p-split="], "a draft has no branches"),
    (
        &[
            "spec-ngram-size-n=",
            "spec-ngram-size-m=",
            "spec-ngram-min-hits=",
            "spec-ngram-simple-size-n=",
            "spec-ngram-simple-size-m=",
            "spec-ngram-simple-min-hits=",
            "spec-ngram-map-k-size-n=",
            "spec-ngram-map-k-size-m=",
            "spec-ngram-map-k-min-hits=",
            "spec-ngram-map-k4v-size-n=",
            "spec-ngram-map-k4v-size-m=",
            "spec-ngram-map-k4v-min-hits=",
            "spec-ngram-mod-n-match=",
            "spec-ngram-mod-n-min=",
            "spec-ngram-mod-n-max=",
        ],
        "the lengths of n-grams and of their drafts adapt, within --spec-draft-n-max",
    ),
    (&["split-mode=", "tensor-split=", "main-gpu="], "a model uses one GPU, which --device chooses"),
    (
        &[
            "spec-draft-override-tensor=",
            "override-tensor-draft=",
            "spec-draft-cpu-moe",
            "cpu-moe-draft",
            "spec-draft-n-cpu-moe=",
            "spec-draft-ncmoe=",
            "n-cpu-moe-draft=",
        ],
        "a draft model is placed by layers, with -ngld",
    ),
    (&["fit=", "fit-ctx=", "fit-target="], "a context and layers that were not chosen are always fitted to the memory"),
    (&["props"], "there are no properties to change"),
    (&["perf", "no-perf"], "timings cost nothing, and are always given"),
    (
        &[
            "log-colors=",
            "log-prefix",
            "no-log-prefix",
            "log-timestamps",
            "no-log-timestamps",
            "log-verbosity=",
            "verbosity=",
        ],
        "the log has one format, and -v makes it longer",
    ),
    (&["timeout="], "a reply may take as long as it needs"),
];

/// The flags that were given, with their reasons.
pub struct Flags(Vec<(&'static str, &'static str)>);

/// Each flag's name, whether it takes a value, and the reason.
fn all() -> impl Iterator<Item = (&'static str, bool, &'static str)> {
    IGNORED.iter().flat_map(|&(flags, reason)| {
        flags.iter().map(move |flag| (flag.trim_end_matches('='), flag.ends_with('='), reason))
    })
}

impl Flags {
    pub fn log(&self) {
        self.0.iter().for_each(|(flag, reason)| tracing::info!("--{flag} has no effect: {reason}"));
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(all().map(|(name, takes_value, reason)| {
            let flag = Arg::new(name).long(name).help(reason).help_heading("No effect").hide_short_help(true);
            if takes_value {
                flag.value_name("X").allow_negative_numbers(true)
            } else {
                flag.action(ArgAction::SetTrue)
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let is_given = |name: &str| matches.value_source(name) == Some(clap::parser::ValueSource::CommandLine);
        Ok(Self(all().filter(|(name, ..)| is_given(name)).map(|(name, _, reason)| (name, reason)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
