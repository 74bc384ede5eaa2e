#!/usr/bin/env python3
"""Build tiny random-weight embedders and rerankers, with the outputs transformers gives for them in f32.

Each fixture is a folder:
  hf/            config, bf16 safetensors and tokenizer, as in a hub repository
  model.gguf     the same values in F32, written by llama.cpp's converter
  expected.json  for an embedder, `texts` with their ids and un-normalised mean, cls and last vectors, and
                 `per_token` for one of them; for a reranker, a `query` and `pairs`, each with its document,
                 ids, token types, logits and score
`real` writes real.json instead: the same for two published models, which it downloads.

The converter drops BERT's pooler, which a classifier needs. So for bert-rerank it is handed the pooler under
the name `classifier.dense`, which it writes as `cls.weight` and `cls.bias`.

Needs torch, transformers 5, sentencepiece and a llama.cpp checkout.
"""

import json
import shutil
import tempfile
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any
from unittest import mock

import sentencepiece
import tokenizers
import torch
import transformers
from tokenizers import decoders, normalizers, pre_tokenizers, processors
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from fixture_command import command_line, run_script, start, write_json

Json = dict[str, Any]
Oracle = Callable[[Any, Any], Json]  # from a model and its tokenizer

MIN_EFFECT = 0.03  # of leaving out any one bias or norm, or of redrawing any matrix

SENTENCES = [
    "The ferry leaves the harbour at 7 in the morning, when the water is still and the gulls are loud.",
    "On the other side there is a market where they sell bread, rope, lanterns and second-hand maps.",
    "The keeper of the lighthouse writes the weather in a thick green book, then walks down to the shore.",
    "She doesn't trust the forecast, and she counts the boats that return before the evening bell rings.",
    "In winter the road over the hill is closed, so the children learn their letters in the old station.",
    "They read about rivers and mountains, about engines that think, and about questions without answers.",
    "Nothing much happens there, but everything that happens is remembered for at least 100 years.",
]
SHORT, ACCENTS, CJK = "The ferry leaves at 7.", "Café crème, naïve Ångström: São Paulo!", "東京の港 and 北京 ☃"
TEXTS = [SHORT, "", " ", SENTENCES[3], " ".join(SENTENCES[:5]), ACCENTS, CJK]
QUERY = "When does the ferry leave?"
DOCUMENTS = [SENTENCES[0], SENTENCES[2], "", " ".join(SENTENCES[1:5]), f"{ACCENTS} {CJK}",
             "A {query} ends at [SEP] or <|im_end|>."]

QWEN2_SPLIT = (r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
               r"|\s*[\r\n]+|\s+(?!\S)|\s+")
# The prompt that Qwen3-Reranker was trained on, from its model card.
JUDGE_PREFIX = ("<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the "
                'Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n')
JUDGE_BODY = ("<Instruct>: Given a web search query, retrieve relevant passages that answer the query\n"
              "<Query>: {}\n<Document>: {}")
JUDGE_SUFFIX = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"

BERT = dict(hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=96,
            max_position_embeddings=256)
QWEN3 = dict(hidden_size=64, num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2, head_dim=32,
             intermediate_size=64, max_position_embeddings=4096, tie_word_embeddings=True,
             rope_parameters=dict(rope_type="default", rope_theta=20000.0))


def write_expected(path: Path, value: Json) -> None:
    """One line for each object, so that vectors do not take a line for each number."""
    path.write_text(json.dumps(value, ensure_ascii=False).replace(' {"', '\n{"') + "\n", encoding="utf-8")


def rounded(values: Tensor) -> list[Any]:
    return [rounded(value) if value.ndim else float(f"{value:.6g}") for value in values]


def write_word_piece(folder: Path, lowercase: bool) -> int:
    text = " ".join([*SENTENCES, QUERY, ACCENTS, "東京港の"])
    text = normalizers.BertNormalizer(lowercase=lowercase).normalize_str(text)
    words = Counter(word for word, _ in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text))
    letters = sorted(set("".join(words)) | set("abcdefghijklmnopqrstuvwxyz[]#"))
    stems = [word if len(word) < 7 else word[:5] for word, _ in words.most_common()]
    pieces = dict.fromkeys([
        "[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *stems,
        *(f"##{end}" for end in [*filter(str.isalnum, letters), "ing", "er", "ed", "house", "out"])])
    vocab = {piece: index for index, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocab, do_lower_case=lowercase).save_pretrained(folder)
    (folder / "vocab.txt").write_text("".join(f"{piece}\n" for piece in pieces), encoding="utf-8")
    return len(vocab)


def write_unigram(path: Path, **special_ids: int) -> None:
    """A SentencePiece model with a few of the usual rules, all of which would take 240 KB."""
    folded = ["ﬁ", "Ａ", "ｂ", "３", "²", "½", "…", "ｶ", "ｶﾞ", "e\u0301", "e\u0323", "e\u0323\u0302", "\xa0", "\u3000"]
    rules = {text: unicodedata.normalize("NFKC", text) for text in folded} | dict.fromkeys("\t\n\r\u200b▁", " ")
    rules |= dict.fromkeys("\x1c\x7f", "")
    lines = ("\t".join(" ".join(f"{ord(letter):X}" for letter in side) for side in rule) for rule in rules.items())
    with path.open("wb") as file, tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("rules.tsv").write_text("\n".join(lines) + "\n")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*SENTENCES, QUERY, ACCENTS, "東京の港 2 3 1⁄2 ... カ ẹ"]), model_writer=file,
            vocab_size=124, character_coverage=1.0, normalization_rule_tsv="rules.tsv", minloglevel=2, **special_ids)


def write_byte_level(folder: Path, append_end: bool) -> int:
    """Qwen3's kind of tokenizer. Its embedders append a token other than the one they name as EOS."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.normalizer = normalizers.NFC()
    backend.pre_tokenizer = pre_tokenizers.Sequence([
        pre_tokenizers.Split(tokenizers.Regex(QWEN2_SPLIT), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])
    backend.decoder = decoders.ByteLevel()
    backend.train_from_iterator([*SENTENCES, JUDGE_BODY, *["yes", "no"] * 20], tokenizers.trainers.BpeTrainer(
        vocab_size=379, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False))
    end = "<|endoftext|>"
    backend.add_special_tokens([end, "<|im_start|>", "<|im_end|>"])
    backend.add_tokens([tokenizers.AddedToken(token, normalized=False) for token in ("<think>", "</think>")])
    steps: list[Any] = [processors.ByteLevel(add_prefix_space=False, trim_offsets=False, use_regex=False)]
    if append_end:
        steps.append(processors.TemplateProcessing(
            single=f"$A {end}", pair=f"$A $B {end}", special_tokens=[(end, backend.token_to_id(end))]))
    backend.post_processor = processors.Sequence(steps)
    backend.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", dict(
        tokenizer_class="PreTrainedTokenizerFast", bos_token=None, eos_token="<|im_end|>", pad_token=end,
        add_bos_token=False))
    return int(backend.get_vocab_size())


def write_pooling(folder: Path, config: Json) -> None:
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    write_json(folder / "modules.json", [
        dict(idx=index, name=str(index), path=path, type=f"sentence_transformers.models.{kind}")
        for index, (kind, path) in enumerate(modules.items())])
    write_json(folder / "1_Pooling" / "config.json", config)


def hidden_states(model: Any, ids: list[int]) -> Tensor:
    return model(torch.tensor([ids])).last_hidden_state[0]


def embed(model: Any, tokenizer: Any) -> Json:
    texts = []
    for text in TEXTS:
        ids = tokenizer.encode(text)
        rows = hidden_states(model, ids)
        texts.append(dict(text=text, ids=ids, mean=rounded(rows.mean(0)), cls=rounded(rows[0]), last=rounded(rows[-1])))
    assert max(len(text["ids"]) for text in texts) > 100
    ids = tokenizer.encode(SHORT)
    return dict(texts=texts, per_token=dict(text=SHORT, ids=ids, vectors=rounded(hidden_states(model, ids))))


def classify_pair(model: Any, tokenizer: Any, query: str, document: str) -> Json:
    # As a batch, since a lone empty document is taken for no document.
    inputs = tokenizer([query], [document], return_tensors="pt", return_token_type_ids=True, split_special_tokens=True)
    logits = rounded(model(**inputs).logits[0])
    return dict(document=document, ids=inputs["input_ids"][0].tolist(), types=inputs["token_type_ids"][0].tolist(),
                logits=logits, score=logits[0])


def classify(model: Any, tokenizer: Any) -> Json:
    return dict(query=QUERY, pairs=[classify_pair(model, tokenizer, QUERY, document) for document in DOCUMENTS])


def judge(model: Any, tokenizer: Any) -> Json:
    """`logits` are those of "yes" and "no", and `score` is P(yes) between the two."""
    yes, no = (tokenizer.get_vocab()[word] for word in ("yes", "no"))
    pairs = []
    for document in DOCUMENTS:
        body = tokenizer.encode(JUDGE_BODY.format(QUERY, document), split_special_tokens=True)
        ids = tokenizer.encode(JUDGE_PREFIX) + body + tokenizer.encode(JUDGE_SUFFIX)
        logits = model(torch.tensor([ids])).logits[0, -1, [yes, no]]
        pairs.append(dict(document=document, ids=ids, types=[0] * len(ids), logits=rounded(logits),
                          score=rounded(logits.softmax(0))[0]))
    return dict(query=QUERY, yes=yes, no=no, pairs=pairs)


def draw(name: str, like: Tensor) -> Tensor:
    """Random values that are exact in bf16."""
    x = torch.randn_like(like)
    if name.endswith("bias"):
        x = 0.4 * x
    elif x.ndim == 1:
        x = 1 + 0.3 * x
    else:  # queries and keys are amplified so that attention is far from uniform
        x *= (1.5 if any(part in name for part in ("query", "key", "classifier", "embed")) else 1) / x.shape[1] ** 0.5
    return x.bfloat16().float()


def outputs(expected: Json) -> Tensor:
    return torch.tensor([case.get("mean") or case["logits"] for case in expected.get("texts") or expected["pairs"]])


def weakest_tensor(model: Any, tokenizer: Any, oracle: Oracle) -> float:
    """The least that the outputs move when one bias or norm is left out, or one matrix is wrong."""
    expected, effects = outputs(oracle(model, tokenizer)), []
    for name, tensor in model.named_parameters():
        # Softmax cancels a key's bias, and an embedder does not run its pooler.
        if name.endswith("key.bias") or name.startswith("pooler"):
            continue
        saved = tensor.clone()
        tensor.copy_(draw(name, tensor) if tensor.ndim > 1 else torch.full_like(tensor, not name.endswith("bias")))
        effects.append(float((outputs(oracle(model, tokenizer)) - expected).abs().max()))
        tensor.copy_(saved)
    return min(effects)


def convert(llama_cpp: Path, name: str, folder: Path) -> None:
    """Run llama.cpp's converter, which cannot recognise a tiny tokenizer by its hash."""
    from conversion.base import TextModel
    from conversion.bert import BertModel

    original = BertModel.filter_tensors

    def keep_pooler(item: tuple[str, Any]) -> Any:
        return original((item[0].replace("bert.pooler.", "classifier."), item[1]))

    arguments = [str(folder / "hf"), "--outfile", str(folder / "model.gguf"), "--outtype", "f32"]
    with (
        mock.patch.object(TextModel, "get_vocab_base_pre", return_value="bert-bge" if "bert" in name else "qwen2"),
        mock.patch.object(BertModel, "filter_tensors", staticmethod(keep_pooler)),
    ):
        run_script(llama_cpp / "convert_hf_to_gguf.py", [*arguments, "--model-name", f"tiny-{name}"])


def describe(name: str, hf: Path) -> tuple[Any, Any, Oracle]:
    """Write all but the model, and return its class, its configuration and its oracle."""
    if name == "bert":
        write_pooling(hf, dict(word_embedding_dimension=64, pooling_mode_cls_token=False, pooling_mode_mean_tokens=True,
                               pooling_mode_max_tokens=False, pooling_mode_mean_sqrt_len_tokens=False))
        return AutoModel, AutoConfig.for_model("bert", vocab_size=write_word_piece(hf, True), **BERT), embed
    if name == "bert-rerank":
        config = AutoConfig.for_model("bert", vocab_size=write_word_piece(hf, False), num_labels=1, **BERT)
        return AutoModelForSequenceClassification, config, classify
    if name == "xlm-roberta-rerank":
        write_unigram(hf / "sentencepiece.bpe.model")
        (tokenizer := transformers.XLMRobertaTokenizer.from_pretrained(hf)).save_pretrained(hf)
        sizes = BERT | dict(hidden_size=32, num_attention_heads=1, intermediate_size=64, max_position_embeddings=258)
        config = AutoConfig.for_model("xlm-roberta", vocab_size=len(tokenizer), num_labels=1, type_vocab_size=1, **sizes)
        return AutoModelForSequenceClassification, config, classify
    if name == "qwen3-embed":
        write_pooling(hf, dict(embedding_dimension=64, pooling_mode="lasttoken", include_prompt=True))
        return AutoModel, AutoConfig.for_model("qwen3", vocab_size=write_byte_level(hf, True), **QWEN3), embed
    # The converter knows a reranker by this heading.
    (hf / "README.md").write_text("# Qwen3-Reranker, tiny and with random weights\n", encoding="utf-8")
    return AutoModelForCausalLM, AutoConfig.for_model("qwen3", vocab_size=write_byte_level(hf, False), **QWEN3), judge


def build(name: str, folder: Path, llama_cpp: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (hf := folder / "hf").mkdir(parents=True)
    auto, config, oracle = describe(name, hf)
    tokenizer = AutoTokenizer.from_pretrained(hf)
    model = auto.from_config(config, dtype=torch.float32).eval()
    for attempt in range(100):
        torch.manual_seed(zlib.crc32(name.encode()) + attempt)
        for key, tensor in model.named_parameters():
            tensor.copy_(draw(key, tensor))
        # A saturated probability would hide mistakes.
        clear = oracle is not judge or all(0.1 < pair["score"] < 0.9 for pair in judge(model, tokenizer)["pairs"])
        if clear and (effect := weakest_tensor(model, tokenizer, oracle)) > MIN_EFFECT:
            break
    else:
        raise RuntimeError("no acceptable seed: adjust the gains")
    model.bfloat16().save_pretrained(hf)
    model = auto.from_pretrained(hf, dtype=torch.float32, attn_implementation="eager")
    write_expected(folder / "expected.json", oracle(model, tokenizer))
    convert(llama_cpp, name, folder)
    print(f"{name}: {(folder / 'model.gguf').stat().st_size // 1000} KB; weakest tensor: {effect:.2f}", flush=True)


def real() -> Json:
    embedder, reranker = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
    long, code = " ".join(SENTENCES * 2 + SENTENCES[:2]), 'fn main() {\n\tprintln!("{}", 1_000 * 3.14);\r\n}'
    model, tokenizer = AutoModel.from_pretrained(embedder, dtype=torch.float32), AutoTokenizer.from_pretrained(embedder)
    texts = []
    for text in (SHORT, "", "cat", SENTENCES[3], long, ACCENTS, CJK, code, "Привет, мир! 😀 WHY NOT?"):
        ids = tokenizer.encode(text)
        texts.append(dict(text=text, ids=ids, mean=rounded(hidden_states(model, ids).mean(0))))
    assert max(len(text["ids"]) for text in texts) > 300

    model = AutoModelForSequenceClassification.from_pretrained(reranker, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(reranker)
    pairs = [
        *((QUERY, document) for document in (SENTENCES[0], SENTENCES[1], "", long)),
        ("what do they sell at the market", SENTENCES[1]), ("Who records the weather?", SENTENCES[2]),
        ("coffee in Brazil", ACCENTS), ("how to print a number in Rust", code), ("東京", CJK)]
    return dict(
        embedder=dict(model=embedder, texts=texts),
        reranker=dict(model=reranker, pairs=[dict(query=q) | classify_pair(model, tokenizer, q, d) for q, d in pairs]))


def make(
    description: str | None, names: list[str], build: Callable[[str, Path, Path], None], real: Callable[[], Json],
) -> None:
    """Build the fixtures that the command line names. The name `real` records what published models give."""
    args = start(command_line(description), [*names, "real"])
    for name in args.names:
        if name == "real":
            write_expected(args.out / "real.json", real())
        else:
            build(name, args.out / name, args.llama_cpp)


if __name__ == "__main__":
    make(__doc__, ["bert", "bert-rerank", "xlm-roberta-rerank", "qwen3-embed", "qwen3-rerank"], build, real)
