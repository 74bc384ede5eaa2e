//! llama-server's environment variables, with which containers are usually set up.

use chaski_devices::DeviceChoice;
use clap::builder::BoolishValueParser;
use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

/// The variables that are not `LLAMA_ARG_` and a flag's long name in capitals.
const IRREGULAR: &[(&str, &str)] = &[
    ("api-key", "LLAMA_API_KEY"),
    ("batch-size", "LLAMA_ARG_BATCH"),
    ("mmproj", "LLAMA_ARG_MMPROJ_URL"),
    ("model", "LLAMA_ARG_HF_REPO"),
    ("model", "LLAMA_ARG_MODEL_URL"),
    ("parallel", "LLAMA_ARG_N_PARALLEL"),
    ("reasoning-budget", "LLAMA_ARG_THINK_BUDGET"),
    ("reasoning-budget-message", "LLAMA_ARG_THINK_BUDGET_MESSAGE"),
    ("reasoning-format", "LLAMA_ARG_THINK"),
    ("spec-draft-model", "LLAMA_ARG_HFD_REPO"),
    ("spec-draft-model", "LLAMA_ARG_MODEL_DRAFT"),
    ("spec-draft-model", "LLAMA_ARG_SPEC_DRAFT_HF_REPO"),
    ("spec-draft-n-max", "LLAMA_ARG_DRAFT_MAX"),
    ("spec-draft-n-min", "LLAMA_ARG_DRAFT_MIN"),
    ("spec-draft-ngl", "LLAMA_ARG_N_GPU_LAYERS_DRAFT"),
    ("spec-draft-p-min", "LLAMA_ARG_DRAFT_P_MIN"),
    ("spec-draft-type-k", "LLAMA_ARG_CACHE_TYPE_K_DRAFT"),
    ("spec-draft-type-k", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K"),
    ("spec-draft-type-v", "LLAMA_ARG_CACHE_TYPE_V_DRAFT"),
    ("spec-draft-type-v", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V"),
    ("temp", "LLAMA_ARG_TEMPERATURE"),
    ("ubatch-size", "LLAMA_ARG_UBATCH"),
];

/// The ids of flags of which either stands in for the other.
const RIVALS: &[[&str; 2]] = &[
    ["mmproj_offload", "no_mmproj_offload"],
    ["repack", "no_repack"],
    ["cpu_moe", "n_cpu_moe"],
    ["model", "positional"],
    ["chat_template", "chat_template_file"],
    ["mmproj", "no_mmproj"],
    ["mmproj_auto", "no_mmproj"],
    ["context_shift", "no_context_shift"],
    ["prefill_assistant", "no_prefill_assistant"],
    ["skip_chat_parsing", "no_skip_chat_parsing"],
    ["reasoning_preserve", "no_reasoning_preserve"],
    ["rope_scale", "rope_freq_scale"],
];

/// Lets each flag that is not among the `given` take the value of its variable, if that is set and not empty.
pub fn with_variables(serve: Command, given: &ArgMatches) -> Command {
    let is_given = |id: &&str| given.value_source(id) == Some(ValueSource::CommandLine);
    serve.mut_args(|flag| {
        let is_outvoted = RIVALS.iter().any(|ids| ids.contains(&flag.get_id().as_str()) && ids.iter().any(is_given));
        let Some(long) = flag.get_long().filter(|_| !is_outvoted) else { return flag };
        let irregular = IRREGULAR.iter().filter(|(name, _)| *name == long).map(|(_, variable)| variable.to_string());
        let mut variables = irregular.chain([format!("LLAMA_ARG_{}", long.to_uppercase().replace('-', "_"))]);
        match variables.find(|variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty())) {
            // A container that was set up for llama-server may name one of its devices, such as CUDA0.
            Some(variable) if long.ends_with("device") && !is_device(&variable) => flag,
            Some(variable) if flag.get_action().takes_values() => flag.env(variable).hide_env_values(true),
            Some(variable) => flag.env(variable).value_parser(BoolishValueParser::new()),
            None => flag,
        }
    })
}

fn is_device(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|name| name.parse::<DeviceChoice>().is_ok())
}
