//! The decoder families that can be imported. To add one, describe it in a file here and list it below.

mod deepseek2;
mod gemma3;
mod gemma4;
mod gpt_oss;
mod lfm2;
mod llama;
mod mistral3;
mod phi3;
mod qwen2;
mod qwen3;
mod qwen35;

pub use gemma4::NAME as GEMMA4;
pub use gpt_oss::NAME as GPT_OSS;
pub use phi3::JOINED as PHI3_MODULES;
pub use qwen3::CLASSIFIER as QWEN3_CLASSIFIER;

use super::architecture::Architecture;
use super::json::Object;
use super::projector::Family;
use super::{Error, Result, bert, config, t5, whisper};

pub static ARCHITECTURES: &[Architecture] = &[
    llama::LLAMA,
    llama::MISTRAL,
    llama::MIXTRAL,
    mistral3::MISTRAL3,
    mistral3::MINISTRAL3,
    qwen2::QWEN2,
    qwen2::QWEN2_VL,
    qwen2::QWEN25_OMNI,
    qwen3::QWEN3,
    qwen3::QWEN3_MOE,
    qwen3::QWEN3_VL,
    qwen3::QWEN3_VL_MOE,
    qwen35::QWEN35,
    qwen35::QWEN35_MOE,
    gemma3::GEMMA3,
    gemma4::GEMMA4,
    gemma4::GEMMA4_UNIFIED,
    gpt_oss::GPT_OSS,
    phi3::PHI3,
    lfm2::LFM2,
    lfm2::LFM2_MOE,
    deepseek2::DEEPSEEK_V2,
    deepseek2::DEEPSEEK_V3,
    deepseek2::GLM4_MOE_LITE,
];

/// The family of a configuration's text model.
pub fn find(file: &Object) -> Result<&'static Architecture> {
    let class = config::class(file)?;
    let inner = file.section("text_config", &[])?.optional::<String>("model_type");
    // Two classes wrap more than one kind of decoder.
    let name = match Family::of(file)? {
        Some(Family::Idefics3) => inner?.unwrap_or_else(|| "llama".to_owned()),
        _ if answers(&mistral3::MISTRAL3, &class) => inner?.filter(|inner| inner != "mistral").unwrap_or(class),
        _ => class,
    };
    ARCHITECTURES.iter().find(|known| answers(known, &name)).ok_or_else(|| {
        let others =
            ["Idefics3ForConditionalGeneration", bert::CLASSES[0], "XLMRobertaModel", t5::CLASS, whisper::CLASS];
        let known = Vec::from_iter(ARCHITECTURES.iter().map(|known| known.classes[0]).chain(others)).join(", ");
        Error::new(&file.path, format!("the architecture {name:?} cannot be imported; choose a model of {known}"))
    })
}

fn answers(architecture: &Architecture, name: &str) -> bool {
    architecture.classes.contains(&name) || architecture.model_types.contains(&name)
}
