//! The flags of LoRA adapters.

use std::ffi::OsString;
use std::iter::Peekable;
use std::path::Path;

use anyhow::Result;
use chaski_api::{Adapter, NamedFile};
use chaski_hub::Hub;
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};

const PLAIN: &str = "lora";
const SCALED: &str = "lora-scaled";
const WITHOUT_APPLY: &str = "lora-init-without-apply";

/// Names with their scales.
type List = Vec<(String, f32)>;

/// Requests number the adapters as they come on the command line, across both flags, which clap cannot derive.
pub struct AdapterFlags(List);

impl AdapterFlags {
    /// Each is downloaded and imported if need be, for the model in the file `model`.
    pub fn open(&self, hub: &Hub, model: &Path) -> Result<Vec<Adapter>> {
        let open = |(name, scale): &(String, f32)| {
            Ok(Adapter { file: NamedFile::open(name.as_ref(), &hub.resolve_adapter(name, model)?)?, scale: *scale })
        };
        self.0.iter().map(open).collect()
    }

    /// The same for the public API.
    pub fn add_to(&self, options: chaski::LoadOptions, hub: &Hub, model: &Path) -> Result<chaski::LoadOptions> {
        self.0.iter().try_fold(options, |options, (name, scale)| {
            hub.resolve_adapter(name, model)?;
            Ok(options.adapter(name, *scale))
        })
    }
}

impl clap::Args for AdapterFlags {
    fn augment_args(command: Command) -> Command {
        let flag = |name, help: &'static str| Arg::new(name).long(name).help(help).help_heading("Adapters");
        command.args([
            flag(PLAIN, "LoRA adapters, separated by commas: GGUF files, PEFT folders, URLs or repos")
                .value_name("ADAPTER")
                .action(ArgAction::Append)
                .value_parser(|text: &str| list(text, |name| Ok((name.to_owned(), 1.0)))),
            flag(SCALED, "The same, each with a scale in place of 1")
                .value_name("ADAPTER:SCALE")
                .action(ArgAction::Append)
                .value_parser(|text: &str| list(text, scaled)),
            flag(WITHOUT_APPLY, "Load them with the scale 0, for requests to choose from").action(ArgAction::SetTrue),
        ])
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for AdapterFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given =
            |id| matches.indices_of(id).into_iter().flatten().zip(matches.get_many::<List>(id).into_iter().flatten());
        let mut lists = Vec::from_iter(given(PLAIN).chain(given(SCALED)));
        lists.sort_by_key(|&(place, _)| place);
        let mut adapters = Vec::from_iter(lists.into_iter().flat_map(|(_, list)| list.clone()));
        if matches.get_flag(WITHOUT_APPLY) {
            adapters.iter_mut().for_each(|(_, scale)| *scale = 0.0);
        }
        Ok(Self(adapters))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// Turns llama.cpp's older `--lora-scaled ADAPTER SCALE` into one `value`.
pub fn take_scale(value: &mut OsString, rest: &mut Peekable<impl Iterator<Item = OsString>>) {
    if let Some(name) = value.to_str().filter(|text| list(text, scaled).is_err())
        && let Some(scale) = rest.next_if(|next| next.to_str().is_some_and(|next| next.parse::<f32>().is_ok()))
    {
        *value = format!("\"{name}\":{}", scale.display()).into();
    }
}

/// Commas separate items, except between double quotes.
fn list(text: &str, read: fn(&str) -> Result<(String, f32), &'static str>) -> Result<List, &'static str> {
    let mut is_quoted = false;
    let items = text.split(|c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    let read = |item: String| if item.is_empty() { Err("an adapter's name is empty") } else { read(&item) };
    items.map(|item| read(item.replace('"', ""))).collect()
}

/// A URL or a repo's tag may have colons of its own.
fn scaled(item: &str) -> Result<(String, f32), &'static str> {
    let parsed = item.rsplit_once(':').and_then(|(name, scale)| Some((name.to_owned(), scale.parse::<f32>().ok()?)));
    parsed.filter(|(_, scale)| scale.is_finite()).ok_or("write the adapter with its scale, as in adapter.gguf:0.5")
}

#[cfg(test)]
mod tests {
    use clap::Args;

    use super::*;
    use crate::short_forms::expand;

    fn parsed(line: &str) -> Result<String, clap::Error> {
        let command = AdapterFlags::augment_args(Command::new("serve"));
        let args = expand(command.clone(), ["serve"].into_iter().chain(line.split(' ')).map(OsString::from))?;
        let AdapterFlags(list) = AdapterFlags::from_arg_matches(&command.try_get_matches_from(args)?)?;
        Ok(Vec::from_iter(list.iter().map(|(name, scale)| format!("{name} at {scale}"))).join("; "))
    }

    #[test]
    fn adapters_keep_their_order_in_every_form() {
        for (line, expected) in [
            ("--lora-scaled a:0.5,b:-1 --lora c,d --lora-scaled e:2", "a at 0.5; b at -1; c at 1; d at 1; e at 2"),
            ("--lora-scaled a,b -0.25 --lora c", "a,b at -0.25; c at 1"),
            (
                r#"--lora "a,b",c --lora-scaled C:\d:2,owner/repo:F16:3"#,
                r"a,b at 1; c at 1; C:\d at 2; owner/repo:F16 at 3",
            ),
            ("--lora-init-without-apply --lora a --lora-scaled b:2", "a at 0; b at 0"),
        ] {
            assert_eq!(parsed(line).unwrap(), expected);
        }
    }

    #[test]
    fn a_name_or_a_scale_that_is_missing_is_refused() {
        for line in ["--lora a,", "--lora-scaled a", "--lora-scaled a:x", "--lora-scaled a:nan", "--lora-scaled a inf"]
        {
            assert_eq!(parsed(line).unwrap_err().kind(), clap::error::ErrorKind::ValueValidation, "{line}");
        }
    }
}
