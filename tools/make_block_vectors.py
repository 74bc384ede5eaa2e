#!/usr/bin/env python3
"""Writes the GGUF files that crates/gguf is tested against, with Python's gguf package and llama.cpp's quantizers.

    PYTHONPATH=llama.cpp/gguf-py make_block_vectors.py llama.cpp/build/bin/libggml-base.so crates/gguf/tests/gguf/data

blocks.gguf holds, for each type:
  TYPE.random     random blocks
  TYPE.values     what the gguf package makes of them
  TYPE.quantized  the tensor "weights" as the gguf package quantizes it, or for a K type as llama.cpp does,
                  if chaski can write the type
  TYPE.book       a checksum of the levels in its code book, if it has one
split-*.gguf is a model in three parts, the first of which has no tensors.
"""

import argparse
import ctypes
from pathlib import Path

import gguf
import numpy as np
import numpy.typing as npt

WRITABLE = ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
BOOKS = ["IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S", "IQ1_M"]
READ_ONLY = [*BOOKS, "IQ4_NL", "IQ4_XS", "TQ1_0", "TQ2_0", "Q1_0", "Q2_0", "MXFP4", "NVFP4", "F8_E4M3"]
WIDTH = 256
CHECKSUM_MODULUS = 16_777_213


def quantize(library: ctypes.CDLL, values: npt.NDArray[np.float32], name: str) -> npt.NDArray[np.uint8]:
    kind = gguf.GGMLQuantizationType[name]
    if not name.endswith("_K"):
        return np.asarray(gguf.quantize(values, kind)).view(np.uint8)
    blocks = np.zeros(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    pointers = (ctypes.c_void_p(array.ctypes.data) for array in (values, blocks))
    getattr(library, f"quantize_row_q{name[1]}_K_ref")(*pointers, ctypes.c_int64(values.size))
    return blocks


def book_checksum(name: str) -> npt.NDArray[np.float32]:
    kind = getattr(gguf.quants, name)
    levels = 8 * (kind.grid + kind.delta) if name.startswith("IQ1") else kind.grid
    checksum = 0
    for level in levels.ravel():
        checksum = (checksum * 31 + int(level)) % CHECKSUM_MODULUS
    return np.array([checksum], np.float32)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_blocks(library: ctypes.CDLL, path: Path) -> None:
    random = np.random.default_rng(1)
    # Heavy tails, as trained weights have. The last row is coarse, so that many of its values lie between two levels.
    weights = (0.05 * random.standard_t(6, (16, WIDTH))).astype(np.float32)
    weights[-1] = random.integers(-16, 17, WIDTH) / 128
    writer = gguf.GGUFWriter(path, "test")
    writer.add_custom_alignment(64)
    writer.add_tensor("weights", weights)
    for name in WRITABLE + READ_ONLY:
        kind = gguf.GGMLQuantizationType[name]
        blocks = random.integers(0, 256, gguf.quant_shape_to_byte_shape((4, WIDTH), kind), np.uint8)
        if name == "MXFP4":
            blocks[0, ::17] = [0, 1, 2, 127, 128, 253, 254, 255]
        elif name == "NVFP4":
            blocks[0, :4], blocks[1, :4] = [0, 1, 7, 8], [0x7E, 0x7F, 0x80, 0xFF]
        elif name == "F8_E4M3":
            blocks[0] = range(256)
        writer.add_tensor(f"{name}.random", blocks, raw_dtype=kind)
        with np.errstate(invalid="ignore", over="ignore"):
            writer.add_tensor(f"{name}.values", gguf.dequantize(blocks, kind))
        if name in WRITABLE:
            writer.add_tensor(f"{name}.quantized", quantize(library, weights, name), raw_dtype=kind)
        if name in BOOKS:
            writer.add_tensor(f"{name}.book", book_checksum(name))
    finish(writer)


def write_split(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "test", split_max_tensors=2, small_first_shard=True)
    writer.add_int8("small", -3)
    writer.add_uint64("large", 1 << 40)
    writer.add_float32("fraction", 0.25)
    writer.add_bool("flag", True)
    writer.add_array("words", ["", "ñandú"])
    writer.add_array("numbers", [1, 2, 3])
    for number in range(3):
        writer.add_tensor(f"t{number}", np.arange(6, dtype=np.float32).reshape(2, 3) + 10 * number)
    finish(writer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("libggml_base")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    write_blocks(ctypes.CDLL(args.libggml_base), args.folder / "blocks.gguf")
    write_split(args.folder / "split.gguf")


if __name__ == "__main__":
    main()
