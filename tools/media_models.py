"""The tiny multimodal models of the media fixtures, each with the mistakes that its fixture must reveal."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import sentencepiece
import torch
import transformers as hf

from media_inputs import AFTER, BEFORE, IMAGE_CHATS, SAMPLE_RATE, SOUND_CHATS, WINDOW_CHATS, Chat, Picture, Sound

CORPUS = [
    BEFORE, AFTER, "user assistant model system",
    "The picture shows a red circle, a green square and some blue lines on a plain background.",
    "The sound starts with a low tone, then rises and falls, and there is noise in the distance.",
]

Inputs = dict[str, torch.Tensor]
Ablation = Callable[[Any, Inputs], torch.Tensor]  # (model, inputs) -> logits


@dataclass(frozen=True)
class Shape:
    """Everything that differs between variants, apart from the seed."""

    width: int  # of the text model; its heads are 32 wide
    ffn: int
    rope_theta: float  # small, so that the last M-RoPE section turns within a small image
    sections: tuple[int, int, int]
    encoder_heads: int  # the encoders are 32 wide
    encoder_ffn: int
    full_attention: tuple[int, ...]  # vision blocks without windows
    deepstack: tuple[int, ...]
    grid: tuple[int, int]  # image tokens across and down (Qwen)
    side: int  # image tokens per side (Gemma)
    seconds: float


SHAPES = [
    Shape(64, 96, 100.0, (4, 6, 6), 2, 64, (1, 3), (0, 2), (7, 5), 4, 3.0),
    Shape(96, 64, 60.0, (6, 4, 6), 1, 96, (2,), (1, 2), (6, 9), 5, 4.52),
]


@dataclass
class Fixture:
    model: Any
    processor: Any
    media: Picture | Sound
    ablations: dict[str, Ablation]
    more: dict[str, Chat]
    oracle_template: str | None = None  # where the recorded one cannot tell images from sounds


QWEN_TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}"
    "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
    "{% if p.text is defined %}{{ p.text }}{% else %}MEDIA{% endif %}"
    "{% endfor %}{% endif %}{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
# Gemma's processor puts blank lines around an image and llama.cpp does not. So the request has
# them in its text, and the template trims them when it is given a real image part.
GEMMA_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}"
    "{{ '<start_of_turn>' + ('model' if m.role == 'assistant' else m.role) + '\\n' }}"
    "{% if m.content is string %}{{ m.content }}{% else %}"
    "{% set images = m.content | selectattr('type', 'equalto', 'image') | list %}"
    "{% for p in m.content %}{% if p.type == 'image' %}<start_of_image>"
    "{% elif images %}{{ p.text | trim }}{% else %}{{ p.text }}{% endif %}"
    "{% endfor %}{% endif %}{{ '<end_of_turn>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<start_of_turn>model\\n' }}{% endif %}"
)
QWEN_VL_TOKENS = {
    "vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>",
    "image_token": "<|image_pad|>", "video_token": "<|video_pad|>",
}
QWEN_VL_TEMPLATE = QWEN_TEMPLATE.replace("MEDIA", "<|vision_start|><|image_pad|><|vision_end|>")


def qwen_tokenizer(named: dict[str, str]) -> Any:
    trained = hf.Qwen2Tokenizer().train_new_from_iterator(CORPUS, 320, show_progress=False)
    bpe = json.loads(trained.backend_tokenizer.to_str())["model"]
    tokenizer = hf.Qwen2Tokenizer(
        bpe["vocab"], [tuple(m) for m in bpe["merges"]], eos_token="<|im_end|>", extra_special_tokens=named
    )
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    return tokenizer


def gemma_tokenizer(folder: Path) -> Any:
    named = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    turns, proto = ["<start_of_turn>", "<end_of_turn>"], io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=proto, model_type="bpe", vocab_size=352,
        byte_fallback=True, add_dummy_prefix=False, normalization_rule_name="identity",
        remove_extra_whitespaces=False, pad_id=0, eos_id=1, bos_id=2, unk_id=3, bos_piece="<bos>",
        eos_piece="<eos>", control_symbols=["<mask>", *turns, *named.values()],
        user_defined_symbols=["\n", "\n\n"], num_threads=1, minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(proto.getvalue())
    tokenizer = hf.GemmaTokenizer.from_pretrained(folder, extra_special_tokens=named, add_bos_token=True)
    tokenizer.add_tokens(turns, special_tokens=True)
    return tokenizer


def text_config(s: Shape, tokenizer: Any, layers: int, **rope: Any) -> dict[str, Any]:
    return dict(
        vocab_size=-(-len(tokenizer) // 32) * 32, hidden_size=s.width, intermediate_size=s.ffn,
        num_hidden_layers=layers, num_attention_heads=s.width // 32, num_key_value_heads=1,
        max_position_embeddings=4096, rms_norm_eps=1e-6, bos_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
        rope_parameters={"rope_type": "default", "rope_theta": s.rope_theta, **rope},
    )


def qwen_vision_config(s: Shape, depth: int, **more: Any) -> dict[str, Any]:
    return dict(depth=depth, hidden_size=32, intermediate_size=s.encoder_ffn, num_heads=s.encoder_heads,
                out_hidden_size=s.width, **more)


def token_ids(tokenizer: Any, named: dict[str, str]) -> dict[str, int]:
    return {f"{key}_id": tokenizer.convert_tokens_to_ids(token) for key, token in named.items()}


def with_positions(change: Callable[[torch.Tensor], torch.Tensor]) -> Ablation:
    """Rewrite the [time, row, column] positions on their way into the text model's RoPE."""
    def run(model: Any, inputs: Inputs) -> torch.Tensor:
        rope = model.get_decoder().rotary_emb
        with rope.register_forward_pre_hook(lambda _, args: (args[0], change(args[1]))):
            return model(**inputs).logits
    return run


def with_attribute(module: str, name: str, value: Any) -> Ablation:
    def run(model: Any, inputs: Inputs) -> torch.Tensor:
        with patch.object(model.get_submodule(module), name, value):
            return model(**inputs).logits
    return run


MROPE_ABLATIONS = {
    "1-D positions": with_positions(lambda p: torch.arange(p.shape[-1]).expand_as(p)),
    "rows and columns swapped": with_positions(lambda p: p[[0, 2, 1]]),
}


def qwen2vl(s: Shape, folder: Path) -> Fixture:
    """As in the smallest released model, the embedding is tied."""
    tokenizer = qwen_tokenizer(QWEN_VL_TOKENS)
    config = hf.Qwen2VLConfig(
        text_config=text_config(s, tokenizer, 2, mrope_section=list(s.sections)), tie_word_embeddings=True,
        vision_config=dict(depth=3, embed_dim=32, mlp_ratio=3, num_heads=s.encoder_heads, hidden_size=s.width),
        **token_ids(tokenizer, QWEN_VL_TOKENS),
    )
    processor = hf.Qwen2VLProcessor(
        hf.Qwen2VLImageProcessor(), tokenizer, hf.Qwen2VLVideoProcessor(), chat_template=QWEN_VL_TEMPLATE
    )
    return Fixture(hf.Qwen2VLForConditionalGeneration(config), processor, Picture(28 * s.grid[0], 28 * s.grid[1]),
                   MROPE_ABLATIONS, IMAGE_CHATS)


def qwen25vl(s: Shape, folder: Path) -> Fixture:
    tokenizer, depth = qwen_tokenizer(QWEN_VL_TOKENS), s.full_attention[-1] + 1
    config = hf.Qwen2_5_VLConfig(
        text_config=text_config(s, tokenizer, 2, mrope_section=list(s.sections)),
        vision_config=qwen_vision_config(s, depth, fullatt_block_indexes=list(s.full_attention)),
        **token_ids(tokenizer, QWEN_VL_TOKENS),
    )
    processor = hf.Qwen2_5_VLProcessor(
        hf.Qwen2VLImageProcessor(), tokenizer, hf.Qwen2VLVideoProcessor(), chat_template=QWEN_VL_TEMPLATE
    )
    no_windows = with_attribute("model.visual", "fullatt_block_indexes", range(depth))
    return Fixture(hf.Qwen2_5_VLForConditionalGeneration(config), processor, Picture(28 * s.grid[0], 28 * s.grid[1]),
                   {**MROPE_ABLATIONS, "no windows": no_windows}, IMAGE_CHATS | WINDOW_CHATS)


def qwen3vl(s: Shape, folder: Path) -> Fixture:
    """The 8x8 position table is resized bilinearly with corners aligned."""
    tokenizer = qwen_tokenizer(QWEN_VL_TOKENS)
    config = hf.Qwen3VLConfig(
        text_config=text_config(s, tokenizer, 3, mrope_section=[6, 5, 5], mrope_interleaved=True) | {"head_dim": 32},
        vision_config=qwen_vision_config(s, 4, deepstack_visual_indexes=list(s.deepstack), num_position_embeddings=64),
        **token_ids(tokenizer, QWEN_VL_TOKENS),
    )
    images = hf.Qwen2VLImageProcessor(patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3)
    processor = hf.Qwen3VLProcessor(images, tokenizer, hf.Qwen3VLVideoProcessor(), chat_template=QWEN_VL_TEMPLATE)
    no_deepstack = with_attribute("model.language_model", "_deepstack_process", lambda hidden, *_: hidden)
    return Fixture(hf.Qwen3VLForConditionalGeneration(config), processor, Picture(32 * s.grid[0], 32 * s.grid[1]),
                   {**MROPE_ABLATIONS, "no deepstack": no_deepstack}, IMAGE_CHATS)


def qwen25omni(s: Shape, folder: Path) -> Fixture:
    """The audio encoder keeps the released n_window = 100, which the GGUF does not record: it
    encodes 2-second chunks independently and emits no tokens for padding. llama.cpp does neither."""
    tokenizer = qwen_tokenizer({
        "image_token": "<|IMAGE|>", "video_token": "<|VIDEO|>", "audio_token": "<|AUDIO|>",
        "vision_bos_token": "<|vision_bos|>", "vision_eos_token": "<|vision_eos|>",
        "audio_bos_token": "<|audio_bos|>", "audio_eos_token": "<|audio_eos|>",
    })
    config = hf.Qwen2_5OmniThinkerConfig(
        text_config=text_config(s, tokenizer, 2, mrope_section=list(s.sections)),
        vision_config=qwen_vision_config(s, 2, fullatt_block_indexes=[1]),
        audio_config=dict(d_model=32, encoder_layers=2, encoder_attention_heads=s.encoder_heads,
                          encoder_ffn_dim=s.encoder_ffn, output_dim=s.width),
        audio_token_index=tokenizer.audio_token_id, image_token_index=tokenizer.image_token_id,
        video_token_index=tokenizer.video_token_id, audio_start_token_id=tokenizer.audio_bos_token_id,
        audio_end_token_id=tokenizer.audio_eos_token_id, vision_start_token_id=tokenizer.vision_bos_token_id,
    )
    sound = "<|audio_bos|><|AUDIO|><|audio_eos|>"
    processor = hf.Qwen2_5OmniProcessor(
        hf.Qwen2VLImageProcessor(), hf.Qwen2VLVideoProcessor(), hf.WhisperFeatureExtractor(feature_size=128),
        tokenizer, chat_template=QWEN_TEMPLATE.replace("MEDIA", sound),
    )
    # M-RoPE over audio equals plain 1-D positions; the likely bug is to fill in only one axis.
    ablations = {
        "time axis only": with_positions(lambda p: p * torch.tensor([1, 0, 0]).view(3, 1, 1)),
        "no 2-second chunks": with_attribute("audio_tower", "n_window", 1500),
    }
    either = "{% if p.type == 'image' %}<|vision_bos|><|IMAGE|><|vision_eos|>{% else %}" + sound + "{% endif %}"
    return Fixture(hf.Qwen2_5OmniThinkerForConditionalGeneration(config), processor,
                   Sound(round(s.seconds * SAMPLE_RATE)), ablations, IMAGE_CHATS | SOUND_CHATS,
                   QWEN_TEMPLATE.replace("MEDIA", either))


def gemma3(s: Shape, folder: Path) -> Fixture:
    tokenizer, pixels = gemma_tokenizer(folder), s.side * 4 * 14
    config = hf.Gemma3Config(
        text_config=text_config(s, tokenizer, 6) | dict(
            head_dim=32, query_pre_attn_scalar=32, sliding_window=48, bos_token_id=tokenizer.bos_token_id,
            rope_parameters={"full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
                             "sliding_attention": {"rope_type": "default", "rope_theta": 1e4}},
        ),
        vision_config=dict(hidden_size=32, intermediate_size=s.encoder_ffn, num_hidden_layers=2, patch_size=14,
                           num_attention_heads=s.encoder_heads, image_size=pixels, vision_use_head=False),
        mm_tokens_per_image=s.side**2, boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id, image_token_index=tokenizer.image_token_id,
    )
    images = hf.Gemma3ImageProcessor(size={"height": pixels, "width": pixels})
    processor = hf.Gemma3Processor(images, tokenizer, chat_template=GEMMA_TEMPLATE, image_seq_length=s.side**2)
    return Fixture(hf.Gemma3ForConditionalGeneration(config), processor, Picture(pixels, pixels), {
        "causal image": lambda model, x: model(**x | {"token_type_ids": 0 * x["token_type_ids"]}).logits,
    }, IMAGE_CHATS)


def idefics3(s: Shape, folder: Path) -> Fixture:
    """An image becomes up to 3x3 tiles and an overview, of 16 tokens each."""
    tile = 64
    places = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = qwen_tokenizer({})
    tokenizer.add_tokens(["<global-img>", *places], special_tokens=True)
    images = hf.Idefics3ImageProcessor(size={"longest_edge": 3 * tile}, max_image_size={"longest_edge": tile})
    processor = hf.Idefics3Processor(
        images, tokenizer, image_seq_len=16, chat_template=QWEN_TEMPLATE.replace("MEDIA", "<image>")
    )
    config = hf.Idefics3Config(
        text_config=text_config(s, tokenizer, 2) | dict(model_type="llama", architectures=["VLlama3ForCausalLM"]),
        vision_config=dict(hidden_size=32, intermediate_size=s.encoder_ffn, num_hidden_layers=2, patch_size=8,
                           num_attention_heads=s.encoder_heads, image_size=tile),
        scale_factor=2, image_token_id=processor.image_token_id, pad_token_id=tokenizer.pad_token_id,
    )
    return Fixture(hf.Idefics3ForConditionalGeneration(config), processor, Picture(233, 140), {
        "tiles reversed": lambda model, x: model(**x | {"pixel_values": x["pixel_values"].flip(1)}).logits,
        "no shuffle": with_attribute("model.connector", "pixel_shuffle", lambda x, side: x.view(len(x), 16, -1)),
    }, IMAGE_CHATS)


BUILDERS = {build.__name__: build for build in (idefics3, qwen2vl, qwen25vl, qwen3vl, qwen25omni, gemma3)}
