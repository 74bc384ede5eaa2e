#!/usr/bin/env python3
"""Print random texts, and the tokens that Hugging Face's `tokenizers` gives for them, as JSON.

    make_tokenizer_cases.py > tests/fixtures/vocab/cases.json

The suites are the tiny models' vocabularies, WordPiece, and each family of byte-level splitters. The families share
one vocabulary, trained on the texts without splitting them, so that a cut in the wrong place changes the tokens.
Needs `tokenizers`.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

Json = dict[str, Any]

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"

FRAGMENTS = [
    *("the", " the", "The", " harbour", "HTTPServer", "camelCase", "OK", "a", "B", "_x", "ǅa", "ʰ", "İ", "ΟΔΟΣ", "ß"),
    *("'s", "'S", "'ſ", "'t", "'re", "'VE", "'m", "'Ll", "'d", "’s", "'", "it's", "WE'RE"),
    *("1", "42", "123", "2024", "1234567", "٣٤", "²", "Ⅷ", "３"),
    *(" ", " ", " ", " ", "  ", "   ", "\t", "\n", "\n", "\n\n", "\r\n", "\r", " \n ", "\xa0", "\u3000", "\x85"),
    *(".", ",", "!?", "/", "//", "(", ")", "$", "+=", "-", "<", "|", "`", "…", "。", "，", "«", "€", "!\n", ".\n/"),
    *("é", "e\u0301", "\u0301", "\u212b", "naïve", "Привет", "שלום", "مرحبا", "नमस्ते", "ไทย", "한글", "\u1112\u1161"),
    *("中", "文字", "ひらがな", "カナ", "\U00020000", "🦙", "👩\u200d🚀", "▁", "\x00", "\x1c", "\x7f", "\xad", "\ufffd"),
]  # fmt: skip
SPECIAL_TEXTS = ["<s>", "</s>", "<bos>", "<unk>", "<|im_end|>", "<|end|>", "<|eot_id|>", "<|turn>", "[INST]", "[SEP]"]
WHOLE_WORD = "Unmerged"  # a token that no merge makes
FIXED_TEXTS = ["", " ", WHOLE_WORD, "a" * 100, "a" * 101, *(f"a{text} b{text}{text}c" for text in SPECIAL_TEXTS)]

SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPACE = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = SUFFIX + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACE
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = SUFFIX + "|" + LEAD + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + SPACE
SEED = SUFFIX + "|" + LEAD + r"\p{L}+|\p{N}{1}| ?[^\s\p{L}\p{N}\r\n]+" + SPACE
CASED_WORDS = (f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*")
CASED_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACE
TEKKEN = "|".join(CASED_WORDS) + r"|\p{N}" + CASED_REST
O200K = "|".join(f"{word}{SUFFIX}?" for word in CASED_WORDS) + r"|\p{N}{1,3}" + CASED_REST
KIMI_WORDS = (word.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]") + f"{SUFFIX}?" for word in CASED_WORDS)
KIMI = r"[\p{Han}]+|" + "|".join(KIMI_WORDS) + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACE
YOUTU_SCRIPTS = "[가-힣ㄱ-ㆎ]+|[！…“”‘’—：；，、-〿︰-﹏]+|[ㄅ-ㄯ]+|[一-龥\u3040-ゟ゠-ヿ]+"
BLOOM = r" ?[^(\s|.,!?…。，、।۔،)]+"
DEEPSEEK_IDEOGRAPHS = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
DEEPSEEK_LETTERS = (
    "\\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373"
    "\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f"
    "\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-"
    "\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-"
    "\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-"
    "\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139\u213c-"
    "\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-"
    "\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a"
    "\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2\U00010cc0-\U00010cf2"
    "\U000118a0-\U000118df\U0001e900-\U0001e943]+"
)
DEEPSEEK_PUNCTUATION = "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"
DEEPSEEK_V3 = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*" + SPACE
)
GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)  # has GPT-2's pattern built in
TO_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
DIGITS = pre_tokenizers.Digits(individual_digits=True)

SPLITTERS: dict[str, list[Any]] = {
    "gpt-2": [GPT2],
    "olmo": [GPT2],
    "smollm": [DIGITS, GPT2],
    "command-r": [DIGITS, GPT2],
    "llama-bpe": [LLAMA3, TO_BYTES],
    "glm4": [LLAMA3, TO_BYTES],
    "dbrx": [LLAMA3, TO_BYTES],
    "qwen2": [QWEN2, TO_BYTES],
    "stablelm2": [QWEN2, TO_BYTES],
    "qwen35": [QWEN35, TO_BYTES],
    "seed-coder": [SEED, TO_BYTES],
    "gpt-4o": [O200K, TO_BYTES],
    "inkling2": [O200K, TO_BYTES],
    "tekken": [TEKKEN, TO_BYTES],
    "kimi-k2": [KIMI, TO_BYTES],
    "minicpm5": [r"\p{N}{1,3}", LLAMA3.replace("{1,3}", "+"), TO_BYTES],
    "youtu": [YOUTU_SCRIPTS, O200K.replace("{1,3}", ""), TO_BYTES],
    "deepseek-llm": [
        r"[\r\n]", DEEPSEEK_LETTERS, DEEPSEEK_PUNCTUATION, r"\s+$", DEEPSEEK_IDEOGRAPHS, r"\p{N}+", TO_BYTES
    ],
    "deepseek-coder": [r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_IDEOGRAPHS, DIGITS, TO_BYTES],
    "deepseek-v3": [r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", DEEPSEEK_V3, TO_BYTES],
    "falcon": [r"[\p{P}\$\+<=>\^~\|`]+", GPT2, "[0-9][0-9][0-9]"],
    "bloom": [BLOOM, TO_BYTES],
    "viking": [BLOOM, DIGITS, TO_BYTES],
}  # fmt: skip
NFC = {"olmo", "command-r", "qwen2", "qwen35", "seed-coder"}
IGNORE_MERGES = {"llama-bpe", "glm4", "inkling2", "tekken", "kimi-k2", "minicpm5", "youtu"}


def random_texts(count: int) -> list[str]:
    rng = random.Random(0)
    return FIXED_TEXTS + ["".join(rng.choices(FRAGMENTS, k=rng.randint(2, 12))) for _ in range(count)]


def encode(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    return [encoding.ids for encoding in tokenizer.encode_batch(texts)]


def model_suites(texts: list[str]) -> Iterator[Json]:
    pairs = [(path, path.parent / "hf/tokenizer.json") for path in FIXTURES.glob("text/*/model.gguf")]
    pairs += [(path, path.parent / "tokenizer.json") for path in FIXTURES.glob("vocab/*/vocab.gguf")]
    seen = set()
    for gguf, source in sorted(pairs):
        if (definition := source.read_text(encoding="utf-8")) not in seen:
            seen.add(definition)
            yield {"file": gguf.relative_to(FIXTURES).as_posix(), "ids": encode(Tokenizer.from_str(definition), texts)}


def splitter_group(texts: list[str]) -> Json:
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = TO_BYTES
    # As in SmolLM2, a byte has no token: here U+0000.
    alphabet = [letter for letter in pre_tokenizers.ByteLevel.alphabet() if letter != "Ā"]
    trainer = trainers.BpeTrainer(vocab_size=20 * len(texts), initial_alphabet=alphabet, show_progress=False)
    trained.train_from_iterator([text.replace("\0", "") for text in texts[len(FIXED_TEXTS) :]], trainer)
    model = json.loads(trained.to_str())["model"]
    vocab = model["vocab"] | {WHOLE_WORD: len(model["vocab"])}
    merges = [tuple(pair) for pair in model["merges"]]
    suites = []
    for name, steps in SPLITTERS.items():
        tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=name in IGNORE_MERGES))
        if name in NFC:
            tokenizer.normalizer = normalizers.NFC()
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Split(Regex(step), "isolated") if isinstance(step, str) else step for step in steps]
        )
        suites.append({"pre": name, "ids": encode(tokenizer, texts)})
    return {"tokens": sorted(vocab, key=vocab.get), "merges": [" ".join(pair) for pair in merges], "suites": suites}


def word_piece_group(texts: list[str]) -> Json:
    special = ["[UNK]", "[CLS]", "[SEP]"]
    words = [word for text in texts for word in normalizers.BertNormalizer().normalize_str(text).split() + text.split()]
    parts = Counter(word[at : at + size] for word in words for size in (1, 2, 3) for at in range(len(word)))
    common = [part for part, _ in parts.most_common(300) if "▁" not in part]
    tokens = special + common + [f"##{part}" for part in common]
    suites = []
    for lowercase in (True, False):
        tokenizer = Tokenizer(models.WordPiece({token: at for at, token in enumerate(tokens)}, unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
        tokenizer.add_special_tokens(special)
        suites.append({"lowercase": lowercase, "ids": encode(tokenizer, texts)})
    return {"tokens": special + [f"▁{part}" for part in common] + common, "suites": suites}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=60, help="the number of random texts")
    texts = random_texts(parser.parse_args().count)
    cases = {
        "texts": texts,
        "models": list(model_suites(texts)),
        "splitters": splitter_group(texts),
        "word_piece": word_piece_group(texts),
    }
    print(json.dumps(cases, separators=(",", ":")))


if __name__ == "__main__":
    main()
