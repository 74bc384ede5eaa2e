//! Chooses among the files of a repo or folder by their names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chaski_gguf::split_names;

use crate::convert::{PEFT_CONFIG, PEFT_WEIGHTS, Quantization};
use crate::{Error, Result};

/// What to take when no type is given: small but faithful types first, then larger ones, then coarse ones.
const DEFAULTS: [&str; 29] = [
    "Q4_K_M", "Q4_K", "Q4_K_S", "Q4_K_XL", "Q4_0", "MXFP4", "IQ4_XS", "IQ4_NL", "Q5_K_M", "Q5_K", "Q5_K_S", "Q6_K",
    "Q8_0", "Q5_0", "Q5_1", "Q4_1", "NVFP4", "BF16", "F16", "F32", "Q3_K_L", "Q3_K_M", "IQ3_M", "IQ3_S", "Q3_K_S",
    "IQ3_XS", "IQ3_XXS", "Q2_K", "IQ2_M",
];

/// The same for a projector, which is small beside its model and suffers more from rounding.
const PROJECTOR_DEFAULTS: [&str; 4] = ["F16", "BF16", "Q8_0", "F32"];

/// How a model comes out of a set of files.
pub enum Choice {
    /// The parts of one GGUF model, in order.
    Gguf(Vec<String>),
    /// The safetensors, at this type or their own precision.
    Import(Option<Quantization>),
}

/// A published GGUF file wins over an import. `model` names the place in errors.
pub fn choose(model: &str, files: &[String], tag: Option<&str>) -> Result<Choice> {
    match Ggufs::among(files).pick(model, tag) {
        Err(Error::NoModel(_) | Error::NoSuchType { .. }) if has_safetensors(files) => {
            import_type(model, tag).map(Choice::Import)
        }
        Err(Error::NoModel(_)) if files.iter().any(|file| file == PEFT_CONFIG) => Err(Error::OnlyAdapter(model.into())),
        picked => picked.map(Choice::Gguf),
    }
}

/// Whether these are the files of a model to import.
pub fn has_safetensors(files: &[String]) -> bool {
    files.iter().any(|file| file == "config.json")
        && files.iter().any(|file| file.ends_with(".safetensors") && !file.contains('/') && file != PEFT_WEIGHTS)
}

/// The type that a tag asks of an import.
pub fn import_type(model: &str, tag: Option<&str>) -> Result<Option<Quantization>> {
    let parse = |tag: &str| tag.parse().map_err(|_| Error::CannotImportAs { model: model.into(), tag: tag.into() });
    tag.map(parse).transpose()
}

/// One GGUF model: a file, or all parts of a split one.
pub struct Candidate {
    pub parts: Vec<String>,
    /// The words of its path in upper case, without the extension and the part number.
    words: Vec<String>,
    /// The last type in its path.
    kind: Option<String>,
}

impl Candidate {
    fn new(parts: Vec<String>) -> Self {
        let first = &parts[0];
        let ending = if split_names(first).is_some() { "-00001-of-00002.gguf" } else { ".gguf" };
        let words = words(&first[..first.len() - ending.len()]);
        let kind = words.iter().enumerate().rev().find_map(|(index, word)| {
            let kind = type_ending(word)?;
            Some(if index > 0 && words[index - 1] == "UD" { format!("UD-{kind}") } else { kind })
        });
        Self { parts, words, kind }
    }

    /// Projectors, heads that draft and importance matrices are GGUF files too. A quantized model may say "imatrix"
    /// of its making.
    fn is_model(&self) -> bool {
        let quantized = self.kind.as_ref().is_some_and(|kind| kind.contains('Q'));
        !self.is_projector() && !self.is_draft_head() && (quantized || !self.file_name().contains("imatrix"))
    }

    /// A whole model may have these words too, but only further on in its name.
    fn is_draft_head(&self) -> bool {
        let name = self.file_name();
        self.folder().eq_ignore_ascii_case("mtp")
            || ["mtp-", "eagle3-", "dflash-", "dspark-"].iter().any(|start| name.starts_with(start))
    }

    fn is_projector(&self) -> bool {
        self.file_name().contains("mmproj")
    }

    fn file_name(&self) -> String {
        self.parts[0].rsplit('/').next().unwrap_or_default().to_lowercase()
    }

    fn folder(&self) -> &str {
        self.parts[0].rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// The words that say which model it is, or is for.
    fn subject(&self) -> Vec<&str> {
        let parts = self.words.iter().flat_map(|word| {
            let kind_len = type_ending(word).map_or(0, |kind| kind.len());
            let name = if as_type(word).is_some() { "" } else { &word[..word.len() - kind_len] };
            name.split('_')
        });
        parts.filter(|word| !["", "MMPROJ", "MODEL", "UD"].contains(word)).collect()
    }

    /// Lower is better, for a projector.
    fn rank(&self, wanted: Option<&str>) -> usize {
        let kinds = wanted.into_iter().chain(PROJECTOR_DEFAULTS);
        kinds.take_while(|&kind| self.kind.as_deref() != Some(kind)).count()
    }
}

fn words(text: &str) -> Vec<String> {
    text.to_uppercase().split(['-', '.', '/', ' ']).map(str::to_owned).collect()
}

/// The type that a word ends in, as `Q4_K_M` in `MODEL_Q4_K_M`.
fn type_ending(word: &str) -> Option<String> {
    let starts = std::iter::once(0).chain(word.match_indices('_').map(|(index, _)| index + 1));
    starts.map(|start| &word[start..]).find_map(as_type)
}

/// The usual spelling of a word that is a type.
fn as_type(word: &str) -> Option<String> {
    let in_family = |family| word.strip_prefix(family).is_some_and(|bits| bits.starts_with(char::is_numeric));
    match word {
        "FP16" | "FP32" => Some(word.replace('P', "")),
        "F16" | "BF16" | "F32" | "F8_E4M3" => Some(word.to_owned()),
        _ => ["Q", "IQ", "TQ", "MXFP", "NVFP"].into_iter().any(in_family).then(|| word.to_owned()),
    }
}

/// The GGUF files of one place.
pub struct Ggufs(Vec<Candidate>);

impl Ggufs {
    pub fn among(files: &[String]) -> Self {
        let ggufs = files.iter().filter(|file| file.to_ascii_lowercase().ends_with(".gguf"));
        let parts = ggufs.map(|file| split_names(file).unwrap_or_else(|| vec![file.clone()]));
        let by_first_part: BTreeMap<_, _> = parts.map(|parts| (parts[0].clone(), parts)).collect();
        Self(by_first_part.into_values().map(Candidate::new).collect())
    }

    pub fn models(&self) -> impl Iterator<Item = &Candidate> {
        self.0.iter().filter(|candidate| candidate.is_model())
    }

    fn projectors(&self) -> impl Iterator<Item = &Candidate> {
        self.0.iter().filter(|candidate| candidate.is_projector())
    }

    /// The parts of the projector for the model in this file: the nearest, of the model's own type if there is one.
    pub fn projector_of(&self, file: &str) -> Option<Vec<String>> {
        let model = self.models().find(|model| model.parts.iter().any(|part| part == file))?;
        let subject = model.subject();
        // Where different models lie together, a projector that is named after another is not this one's.
        let is_alone = self.models().all(|other| other.subject() == subject);
        let fits = |projector: &&Candidate| is_alone || projector.subject().iter().all(|word| subject.contains(word));
        let best = self.projectors().filter(fits).min_by_key(|projector| {
            let distance = (projector.folder() != model.folder(), !projector.folder().is_empty());
            (distance, projector.rank(model.kind.as_deref()), Reverse(projector.subject().len()))
        });
        best.map(|projector| projector.parts.clone())
    }

    /// The parts of the projector that `tag` names by its path or type, or else of the one for the model it names.
    pub fn projector(&self, tag: Option<&str>) -> Option<Vec<String>> {
        if let Some(named) = tag.and_then(|tag| self.named(tag)) {
            return if named.is_projector() { Some(named.parts.clone()) } else { self.projector_of(&named.parts[0]) };
        }
        let kind = tag.and_then(|tag| as_type(&tag.to_uppercase()));
        if tag.is_some() && kind.is_none() {
            return self.projector_of(&self.pick("", tag).ok()?[0]);
        }
        let best = self.projectors().min_by_key(|projector| (projector.rank(kind.as_deref()), projector.words.len()));
        best.map(|projector| projector.parts.clone())
    }

    /// A tag that picks this model: its type if no other has that, else its path.
    pub fn tag_of(&self, model: &Candidate) -> String {
        let unique = self.models().filter(|other| other.kind == model.kind).count() == 1;
        model.kind.clone().filter(|_| unique).unwrap_or_else(|| model.parts[0].clone())
    }

    /// The parts of the model that `tag` names, or of the default one.
    pub fn pick(&self, place: &str, tag: Option<&str>) -> Result<Vec<String>> {
        let mut fitting = match tag {
            Some(tag) => self.matching(tag),
            None => (DEFAULTS.iter().map(|kind| self.matching(kind)).find(|fitting| !fitting.is_empty()))
                .unwrap_or_else(|| self.models().collect()),
        };
        fitting.sort_by_key(|candidate| (candidate.words.len(), candidate.parts.len()));
        let tags = |models: Vec<&Candidate>| models.iter().map(|model| self.tag_of(model)).collect();
        let Some(plainest) = fitting.first() else {
            return Err(match tag.filter(|_| self.models().next().is_some()) {
                Some(tag) => {
                    Error::NoSuchType { model: place.into(), tag: tag.into(), choices: tags(self.models().collect()) }
                }
                None => Error::NoModel(place.into()),
            });
        };
        // A name that only adds words is a variant of the plainest. Any other is a different model.
        if fitting.iter().all(|other| plainest.words.iter().all(|word| other.words.contains(word))) {
            return Ok(plainest.parts.clone());
        }
        Err(Error::Ambiguous { model: place.into(), choices: tags(fitting) })
    }

    /// The same for files that are adapters.
    pub fn pick_adapter(&self, place: &str, tag: Option<&str>) -> Result<Vec<String>> {
        self.pick(place, tag)
            .map_err(|error| if let Error::NoModel(place) = error { Error::NoAdapter(place) } else { error })
    }

    fn named(&self, path: &str) -> Option<&Candidate> {
        self.0.iter().find(|candidate| candidate.parts.iter().any(|part| part.eq_ignore_ascii_case(path)))
    }

    fn matching(&self, tag: &str) -> Vec<&Candidate> {
        if let Some(named) = self.named(tag) {
            return vec![named];
        }
        let wanted = words(tag);
        let of_kind = |kind: String| self.models().filter(move |model| model.kind.as_ref() == Some(&kind));
        // A type counts only in the type's place: `Model-BF16-Q4_0.gguf` is not BF16.
        if let [word] = &wanted[..]
            && let Some(kind) = as_type(word)
        {
            let spellings = [kind.clone(), format!("UD-{kind}"), format!("{kind}_MOE")].into_iter().map(of_kind);
            return spellings.map(Vec::from_iter).find(|fitting| !fitting.is_empty()).unwrap_or_default();
        }
        self.models().filter(|model| model.words.windows(wanted.len()).any(|run| run == wanted)).collect()
    }
}
