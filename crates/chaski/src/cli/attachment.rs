//! Image and audio files for a prompt, named by flags or typed in a chat.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use chaski::{Message, Model};
use chaski_media::{Audio, Image, Modality};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::input;

/// The largest file, in MiB.
const LIMIT: u64 = 1024;

pub const NO_PROJECTOR: &str =
    "the model has no projector, so it takes only text; give one with --mmproj, or for Whisper use `chaski transcribe`";

/// A file that has been read, and looks sound.
pub struct Attachment {
    pub path: PathBuf,
    modality: Modality,
    bytes: Vec<u8>,
}

impl Attachment {
    /// Decodes it too, so that a fault shows at once and not after the model has loaded.
    pub fn read(path: PathBuf, modality: Modality) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = input::read_bytes(&name, File::open(&path), &format!("an {modality}"), LIMIT)?;
        let fault = match modality {
            Modality::Image => Image::decode(&bytes).err(),
            Modality::Audio => Audio::decode(&bytes, Duration::from_secs(60)).err(),
        };
        match fault {
            // How long a recording may be is for the model to say.
            None | Some(chaski_media::Error::TooLong { .. }) => Ok(Self { path, modality, bytes }),
            Some(cause) => bail!("{name}: {cause}"),
        }
    }

    /// Reads the files in what was typed after `/image` or `/audio`.
    pub fn read_typed(typed: &str, modality: Modality) -> Result<Vec<Self>> {
        ensure!(!typed.is_empty(), "no file was named; type /{modality} FILE");
        typed_paths(typed).into_iter().map(|path| Self::read(path, modality)).collect()
    }
}

/// What the user says, with these files.
pub fn user_message(text: String, attachments: &[Attachment]) -> Message {
    attachments.iter().fold(Message::user(text), |message, Attachment { modality, bytes, .. }| match modality {
        Modality::Image => message.image(bytes),
        Modality::Audio => message.audio(bytes),
    })
}

/// Refuses a file of a kind that the model does not take.
pub fn check(model: &Model, attachments: &[Attachment]) -> Result<()> {
    let (sees, hears) = (model.takes_images(), model.takes_audio());
    for Attachment { path, modality, .. } in attachments {
        let name = path.display();
        ensure!(sees || hears, "{name}: {NO_PROJECTOR}");
        match modality {
            Modality::Image => ensure!(sees, "{name}: this model takes audio, but no images; use one that does"),
            Modality::Audio => ensure!(hears, "{name}: this model takes images, but no audio; use one that does"),
        }
    }
    Ok(())
}

/// An error's line, with the file's name for its place if it blames one of the last message's `attachments`.
pub fn explain(error: &chaski::Error, messages: &[Message], attachments: &[Attachment]) -> String {
    let line = error.to_string();
    match error.medium().zip(line.split_once(": ")) {
        Some(((message, index), (_, cause))) if message + 1 == messages.len() => {
            format!("{}: {cause}", attachments[index].path.display())
        }
        _ => line,
    }
}

/// A terminal pastes dropped files as a shell would want them, but a person types one name as it is.
fn typed_paths(typed: &str) -> Vec<PathBuf> {
    let expanded = |word: &str| match word.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => PathBuf::from(word),
    };
    let whole = expanded(typed.trim_matches('"'));
    // On Windows a backslash is part of a path, and no escape.
    let quoted = if cfg!(windows) { typed.replace('\\', r"\\") } else { typed.to_owned() };
    let words = Vec::from_iter(shlex::split(&quoted).unwrap_or_default().iter().map(|word| expanded(word)));
    let is_split = words.len() == 1 || words.iter().any(|path| path.exists());
    if is_split && !whole.exists() { words } else { vec![whole] }
}

/// `--image` and `--audio`. They are not derived, since that would lose their order among each other.
pub struct MediaFlags(Vec<(Modality, PathBuf)>);

const FLAGS: [(Modality, &str, &str); 2] = [
    (Modality::Image, "image", "A picture to go before PROMPT: JPEG, PNG, WebP, GIF or BMP. Repeat it for more"),
    (
        Modality::Audio,
        "audio",
        "A recording to go before PROMPT: WAV, MP3, FLAC, Ogg Vorbis or M4A. Repeat it for more",
    ),
];

impl MediaFlags {
    pub fn read(&self) -> Result<Vec<Attachment>> {
        let read = |(modality, list): &(_, PathBuf)| {
            Vec::from_iter(listed_paths(list).into_iter().map(|path| Attachment::read(path, *modality)))
        };
        self.0.iter().flat_map(read).collect()
    }
}

/// llama.cpp takes a list with commas, but a file's name may have them too.
fn listed_paths(list: &Path) -> Vec<PathBuf> {
    let items = Vec::from_iter(list.to_str().into_iter().flat_map(|list| list.split(',')).map(PathBuf::from));
    if !list.exists() && items.iter().any(|path| path.exists()) { items } else { vec![list.to_owned()] }
}

impl clap::Args for MediaFlags {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.map(|(_, name, help)| {
            let flag = Arg::new(name).long(name).value_name("FILE").help(help).help_heading("Images and audio");
            flag.action(ArgAction::Append).value_parser(value_parser!(PathBuf))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for MediaFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut by_place = BTreeMap::new();
        for (modality, name, _) in FLAGS {
            let files = matches.get_many::<PathBuf>(name).into_iter().flatten().map(|path| (modality, path.clone()));
            by_place.extend(matches.indices_of(name).into_iter().flatten().zip(files));
        }
        Ok(Self(by_place.into_values().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
