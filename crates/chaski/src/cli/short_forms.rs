//! llama.cpp's short flags of several letters, such as `-ngl`, which clap would read as `-n gl`.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{Arg, Command};

use crate::adapters;

const SHORT_FORMS: &[(&str, &str)] = &[
    ("-Cbd", "spec-draft-cpu-mask-batch"),
    ("-Cd", "spec-draft-cpu-mask"),
    ("-Crbd", "spec-draft-cpu-range-batch"),
    ("-Crd", "spec-draft-cpu-range"),
    ("-cb", "cont-batching"),
    ("-cd", "ctx-size-draft"),
    ("-cmoe", "cpu-moe"),
    ("-cmoed", "spec-draft-cpu-moe"),
    ("-cms", "checkpoint-min-step"),
    ("-cnv", "conversation"),
    ("-cram", "cache-ram"),
    ("-ctk", "cache-type-k"),
    ("-ctkd", "spec-draft-type-k"),
    ("-ctv", "cache-type-v"),
    ("-ctvd", "spec-draft-type-v"),
    ("-ctxcp", "ctx-checkpoints"),
    ("-dev", "device"),
    ("-devd", "spec-draft-device"),
    ("-fa", "flash-attn"),
    ("-fit", "fit"),
    ("-hf", "model"),
    ("-hfd", "spec-draft-model"),
    ("-hff", "hf-file"),
    ("-hfr", "model"),
    ("-hfrd", "spec-draft-model"),
    ("-jf", "json-schema-file"),
    ("-kvu", "kv-unified"),
    ("-lcd", "lookup-cache-dynamic"),
    ("-lcs", "lookup-cache-static"),
    ("-lm", "load-mode"),
    ("-lv", "log-verbosity"),
    ("-md", "spec-draft-model"),
    ("-mg", "main-gpu"),
    ("-mm", "mmproj"),
    ("-mmu", "mmproj"),
    ("-mu", "model"),
    ("-ncmoe", "n-cpu-moe"),
    ("-ncmoed", "spec-draft-n-cpu-moe"),
    ("-ngl", "n-gpu-layers"),
    ("-ngld", "spec-draft-ngl"),
    ("-nkvo", "no-kv-offload"),
    ("-no-cnv", "no-conversation"),
    ("-no-kvu", "no-kv-unified"),
    ("-nocb", "no-cont-batching"),
    ("-np", "parallel"),
    ("-nr", "no-repack"),
    ("-otd", "spec-draft-override-tensor"),
    ("-rea", "reasoning"),
    ("-sm", "split-mode"),
    ("-sps", "slot-prompt-similarity"),
    ("-st", "single-turn"),
    ("-sys", "system-prompt"),
    ("-sysf", "system-prompt-file"),
    ("-tb", "threads-batch"),
    ("-tbd", "spec-draft-threads-batch"),
    ("-td", "spec-draft-threads"),
    ("-to", "timeout"),
    ("-ts", "tensor-split"),
    ("-ub", "ubatch-size"),
];

/// Writes out those that `cli` has, and refuses the others by name. The values of flags are left alone.
pub fn expand(mut cli: Command, args: impl Iterator<Item = OsString>) -> Result<Vec<OsString>, clap::Error> {
    cli.build();
    let mut args = args.peekable();
    let (mut command, mut expanded) = (cli, Vec::from_iter(args.next()));
    while let Some(mut arg) = args.next() {
        if arg == "--" {
            expanded.extend([arg].into_iter().chain(args));
            break;
        }
        if let Some(subcommand) = command.find_subcommand(&arg) {
            command = subcommand.clone();
        }
        if let Some(short) = arg.to_str().filter(|arg| has_several_letters(arg)) {
            let long = SHORT_FORMS.iter().find(|(known, _)| *known == short).map(|(_, long)| format!("--{long}"));
            let Some(long) = long.filter(|long| flag(&command, long).is_some()) else {
                return Err(command.error(ErrorKind::UnknownArgument, format!("unexpected argument '{short}' found")));
            };
            arg = long.into();
        }
        // llama.cpp reads `--top_k` as `--top-k`.
        if let Some(long) = arg.to_str().filter(|arg| arg.starts_with("--") && !arg.contains('=')) {
            arg = long.replace('_', "-").into();
        }
        let counts = arg.to_str().and_then(|arg| flag(&command, arg)?.get_num_args());
        let takes_value = counts.is_some_and(|counts| counts.min_values() > 0);
        let mut value = takes_value.then(|| args.next()).flatten();
        if let Some(value) = value.as_mut().filter(|_| arg == "--lora-scaled") {
            adapters::take_scale(value, &mut args);
        }
        expanded.extend([arg].into_iter().chain(value));
    }
    Ok(expanded)
}

/// `-n5` is a flag with its value, and `-vv` is one flag twice.
fn has_several_letters(arg: &str) -> bool {
    let name = arg.strip_prefix('-').filter(|name| name.len() > 1 && !name.starts_with('-'));
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphabetic() || c == '-') && name.chars().any(|c| c != 'v'))
}

fn flag<'a>(command: &'a Command, arg: &str) -> Option<&'a Arg> {
    let is_spelt = |flag: &&Arg| {
        flag.get_short().is_some_and(|short| arg == format!("-{short}"))
            || flag.get_long().is_some_and(|long| arg.strip_prefix("--") == Some(long))
    };
    command.get_arguments().find(is_spelt)
}
