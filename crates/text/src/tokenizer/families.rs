//! The families of byte-level tokenizers. A GGUF file has only the name of its family, in `tokenizer.ggml.pre`.

use chaski_gguf::Metadata;

use crate::{Error, Result};

pub(super) struct Family {
    names: &'static [&'static str],
    /// As in the publisher's `tokenizer.json`. None matches the empty string.
    pub patterns: &'static [&'static str],
    /// A word that is a token is taken whole, even if the merges would not reach it.
    pub ignore_merges: bool,
    /// For files that do not say.
    pub nfc: bool,
    /// For files that do not say.
    pub adds_bos: bool,
}

pub(super) fn find(metadata: &Metadata) -> Result<&'static Family> {
    match metadata.optional("tokenizer.ggml.pre")? {
        None | Some("" | "default") => Err(Error::MissingSplitter),
        Some(name) => {
            let family = FAMILIES.iter().find(|family| family.names.contains(&name));
            family.ok_or_else(|| Error::UnknownSplitter(name.to_owned()))
        }
    }
}

/// Joins alternatives, and ends them with the usual ones for line breaks and white space.
macro_rules! pattern {
    ($($alternative:expr),*) => { concat!($($alternative, "|",)* r"\s*[\r\n]+|\s+(?!\S)|\s+") };
}

/// `(?i:'s|'t|'re|'ve|'m|'ll|'d)`, spelt out to spare the binary Unicode's case tables.
macro_rules! contraction {
    () => {
        "'(?:[sSſtTmMdD]|[rRvV][eE]|[lL][lL])"
    };
}

/// A word that ends where lower case turns to upper case. An argument narrows both classes of letters.
macro_rules! cased_word {
    ($($only:expr)?) => {
        concat!(
            r"(?:[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", $($only,)? r"]*[\p{Ll}\p{Lm}\p{Lo}\p{M}", $($only,)? "]+",
            r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", $($only,)? r"]+[\p{Ll}\p{Lm}\p{Lo}\p{M}", $($only,)? "]*)"
        )
    };
}

/// `\p{Han}`, spelt out to spare the binary Unicode's tables of scripts.
macro_rules! han {
    () => {
        concat!(
            "[\u{2E80}-\u{2FD5}\u{3005}\u{3007}\u{3021}-\u{3029}\u{3038}-\u{303B}\u{3400}-\u{4DBF}\u{4E00}-\u{9FFF}",
            "\u{F900}-\u{FAD9}\u{16FE2}\u{16FE3}\u{16FF0}\u{16FF1}\u{20000}-\u{323AF}]"
        )
    };
}

const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3: &str = pattern!(contraction!(), r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*");
const QWEN2: &str = pattern!(contraction!(), r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*");
const QWEN35: &str = pattern!(contraction!(), r"[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*");
const SEED: &str = pattern!(contraction!(), r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}\r\n]+");
const TEKKEN: &str = pattern!(cased_word!(), r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*");
const GPT4O: &str =
    pattern!(concat!(cased_word!(), "(?:", contraction!(), ")?"), r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*");
const YOUTU: &[&str] = &[
    // Hangul, wide punctuation, Bopomofo, and Han with kana.
    concat!(
        r"[\uAC00-\uD7A3\u3131-\u318E]+|[！…“”‘’—：；，\u3001-\u303F\uFE30-\uFE4F]+",
        r"|[\u3105-\u312F]+|[\u4E00-\u9FA5\u3040-\u30FF]+"
    ),
    pattern!(concat!(cased_word!(), "(?:", contraction!(), ")?"), r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*"),
];
const KIMI: &str = pattern!(
    concat!(han!(), "+"),
    concat!(cased_word!(concat!("--", han!())), "(?:", contraction!(), ")?"),
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
);
const BLOOM: &str = r" ?[^(\s|.,!?…。，、।۔،)]+";
const FALCON: &[&str] = &[r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9][0-9][0-9]"];

const DEEPSEEK_IDEOGRAPHS: &str = r"[\u0800-\u9FA5\uAC00-\uD7FF]+";
const DEEPSEEK_CODER: &[&str] = &[r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_IDEOGRAPHS, r"\p{N}"];
const DEEPSEEK_LLM: &[&str] = &[
    r"[\r\n]",
    // The letters of scripts that have upper and lower case.
    concat!(
        r"\s?[A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF",
        r"\u0370-\u0373\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5",
        r"\u03F7-\u0481\u048A-\u052F\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF",
        r"\u1D00-\u1D2B\u1D6B-\u1D77\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57",
        r"\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3",
        r"\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124",
        r"\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B",
        r"\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E",
        r"\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A\x{10400}-\x{1044F}\x{104B0}-\x{104D3}",
        r"\x{104D8}-\x{104FB}\x{10C80}-\x{10CB2}\x{10CC0}-\x{10CF2}\x{118A0}-\x{118DF}\x{1E900}-\x{1E943}]+",
    ),
    r"\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+",
    r"\s+$",
    DEEPSEEK_IDEOGRAPHS,
    r"\p{N}+",
];
const DEEPSEEK_V3: &[&str] = &[
    r"\p{N}{1,3}",
    r"[\u4E00-\u9FA5\u3040-\u30FF]+",
    pattern!(r"[[:punct:]][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*"),
];

const fn family(patterns: &'static [&'static str], names: &'static [&'static str]) -> Family {
    Family { names, patterns, ignore_merges: false, nfc: false, adds_bos: false }
}

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    family(&[GPT2], &[
        "gpt-2", "phi-2", "jais", "gigachat", "a.x-4.0", "mellum", "exaone4", "trillion", "granite-docling",
        "roberta-bpe", "jina-es", "jina-de", "jina-v1-en", "jina-v2-es", "jina-v2-de", "jina-v2-code",
    ]),
    Family { nfc: true, ..family(&[GPT2], &["mpt", "olmo", "modern-bert"]) },
    family(&[r"\p{N}", GPT2], &["smollm", "starcoder", "refact", "codeshell", "exaone", "minerva-7b", "mellum2"]),
    Family { nfc: true, ..family(&[r"\p{N}", GPT2], &["command-r"]) },
    Family { ignore_merges: true, adds_bos: true, ..family(&[LLAMA3], &[
        "llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "jina-v5-nano", "lfm2",
    ]) },
    Family { ignore_merges: true, ..family(&[LLAMA3], &["glm4", "glm5"]) },
    Family { ignore_merges: true, ..family(&[r"\p{N}{1,3}", LLAMA3], &["minicpm5"]) },
    family(&[LLAMA3], &["dbrx", "smaug-bpe", "chatglm-bpe"]),
    Family { nfc: true, ..family(&[QWEN2], &["qwen2", "deepseek-r1-qwen", "f2llmv2"]) },
    family(&[QWEN2], &["stablelm2", "hunyuan", "solar-open", "grok-2", "megrez", "kormo", "domyn-edge"]),
    Family { nfc: true, ..family(&[QWEN35], &["qwen35"]) },
    Family { nfc: true, ..family(&[SEED], &["seed-coder"]) },
    family(&[GPT4O], &["gpt-4o", "llama4", "kanana2", "talkie", "minimax-m2"]),
    Family { ignore_merges: true, ..family(&[GPT4O], &["inkling2", "granite-embed-multi-97m"]) },
    Family { ignore_merges: true, adds_bos: true, ..family(&[TEKKEN], &["tekken", "pixtral"]) },
    Family { ignore_merges: true, ..family(&[KIMI], &["kimi-k2"]) },
    Family { ignore_merges: true, ..family(YOUTU, &["youtu"]) },
    family(DEEPSEEK_LLM, &["deepseek-llm"]),
    family(DEEPSEEK_CODER, &["deepseek-coder"]),
    family(DEEPSEEK_V3, &["deepseek-v3", "hunyuan-dense", "joyai-llm", "hy_v4"]),
    family(FALCON, &["falcon"]),
    family(&[BLOOM], &["bloom", "poro-chat", "gpt3-finnish"]),
    family(&[BLOOM, r"\p{N}"], &["viking"]),
];
