//! Finds GGUF's name for a byte-level tokenizer's way of splitting text, from the patterns that it splits by.

use serde_json::Value;

const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
/// The same as tiktoken spells it, which LFM2.5 has.
const CL100K: &str = concat!(
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s",
);
const MINICPM5: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}+",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN2: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN35: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}",
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const GPT4O: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const DEEPSEEK_V3: &str = concat!(
    r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"##,
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const DIGIT: &str = r"\p{N}";
const NUMBER: &str = r"\p{N}+";
const NEWLINE: &str = r"[\r\n]";
const CJK: &str = "[\u{4e00}-\u{9fa5}\u{800}-\u{4e00}\u{ac00}-\u{d7ff}]+";
const HAN_AND_KANA: &str = "[\u{4e00}-\u{9fa5}\u{3040}-\u{309f}\u{30a0}-\u{30ff}]+";
const PUNCTUATION: &str = "\\s?[!-/:-~\u{ff01}-\u{ff0f}\u{ff1a}-\u{ff5e}\u{2018}-\u{201f}\u{3000}-\u{3002}]+";
/// A class of all cased letters, in about a hundred ranges. `…` stands for those in the middle.
const CASED: &str = "\\s?[A-Za-z\u{b5}\u{c0}-\u{d6}…\u{1e900}-\u{1e943}]+";

/// Each name, with the patterns that are applied one after another.
const SPLITTERS: &[(&str, &[&str])] = &[
    ("gpt-2", &[GPT2]),
    ("llama-bpe", &[LLAMA3]),
    ("llama-bpe", &[CL100K]),
    ("minicpm5", &[r"\p{N}{1,3}", MINICPM5]),
    ("qwen2", &[QWEN2]),
    ("qwen35", &[QWEN35]),
    ("smollm", &[DIGIT, GPT2]),
    ("gpt-4o", &[GPT4O]),
    ("tekken", &[TEKKEN]),
    ("deepseek-coder", &[NEWLINE, r"\s?\p{L}+", r"\s?\p{P}+", CJK, DIGIT]),
    // Its vocabulary never merges digits, so both of these give the same tokens.
    ("deepseek-llm", &[NEWLINE, CASED, PUNCTUATION, r"\s+$", CJK, DIGIT]),
    ("deepseek-llm", &[NEWLINE, CASED, PUNCTUATION, r"\s+$", CJK, NUMBER]),
    ("deepseek-v3", &[r"\p{N}{1,3}", HAN_AND_KANA, DEEPSEEK_V3]),
];

/// The name for the steps of a `pre_tokenizer`.
pub fn recognise(steps: &[&Value]) -> Option<&'static str> {
    let mut patterns = Vec::new();
    for step in steps {
        let pattern = match step["type"].as_str()? {
            "ByteLevel" if step["add_prefix_space"] == true => return None,
            "ByteLevel" if step["use_regex"] == false => continue,
            "ByteLevel" => GPT2,
            "Digits" if step["individual_digits"] == true => DIGIT,
            "Digits" => NUMBER,
            "Split" if step["behavior"] == "Isolated" => step["pattern"]["Regex"].as_str()?,
            // This keeps only the matches. It is the same for the lone patterns above, which match all of any text.
            "Split" if step["behavior"] == "Removed" && step["invert"] == true && steps.len() == 2 => {
                step["pattern"]["Regex"].as_str()?
            }
            _ => return None,
        };
        patterns.push(pattern.replace('\r', r"\r").replace('\n', r"\n"));
    }
    let same = |(known, found): (&&str, &String)| match known.split_once('…') {
        Some((start, end)) => found.starts_with(start) && found.ends_with(end),
        None => known == found,
    };
    let matches = |known: &[&str]| known.len() == patterns.len() && known.iter().zip(&patterns).all(same);
    SPLITTERS.iter().find(|(_, known)| matches(known)).map(|&(name, _)| name)
}

/// The known names, for an error.
pub fn names() -> String {
    let mut names: Vec<_> = SPLITTERS.iter().map(|&(name, _)| name).collect();
    names.dedup();
    names.join(", ")
}
