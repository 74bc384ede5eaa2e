//! llama-server's environment variables, with which containers are usually set up.

use clap::Command;
use clap::builder::BoolishValueParser;

/// The variables that are not `LLAMA_ARG_` and a flag's long name in capitals.
const IRREGULAR: [(&str, &str); 7] = [
    ("api-key", "LLAMA_API_KEY"),
    ("batch-size", "LLAMA_ARG_BATCH"),
    ("model", "LLAMA_ARG_HF_REPO"),
    ("model", "LLAMA_ARG_MODEL_URL"),
    ("parallel", "LLAMA_ARG_N_PARALLEL"),
    ("temp", "LLAMA_ARG_TEMPERATURE"),
    ("ubatch-size", "LLAMA_ARG_UBATCH"),
];

/// Lets each flag that is not given take the value of its variable, if that is set and not empty.
pub fn with_variables(serve: Command) -> Command {
    serve.mut_args(|flag| {
        let Some(long) = flag.get_long() else { return flag };
        let irregular = IRREGULAR.iter().filter(|(name, _)| *name == long).map(|(_, variable)| variable.to_string());
        let mut variables = irregular.chain([format!("LLAMA_ARG_{}", long.to_uppercase().replace('-', "_"))]);
        match variables.find(|variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty())) {
            Some(variable) if flag.get_action().takes_values() => flag.env(variable).hide_env_values(true),
            Some(variable) => flag.env(variable).value_parser(BoolishValueParser::new()),
            None => flag,
        }
    })
}
