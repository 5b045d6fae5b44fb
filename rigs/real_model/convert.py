"""python convert.py FOLDER FILE: write SmolLM2's published weights as the GGUF file that llama.cpp loads."""

import json
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401 - teaches numpy the weights' bfloat16
import numpy
from gguf import (
    MODEL_ARCH,
    GGMLQuantizationType,
    GGUFWriter,
    SpecialVocab,
    TensorNameMap,
    TokenType,
    quantize,
)
from safetensors import safe_open

SIZES = {
    "llama.block_count": "num_hidden_layers",
    "llama.context_length": "max_position_embeddings",
    "llama.embedding_length": "hidden_size",
    "llama.feed_forward_length": "intermediate_size",
    "llama.attention.head_count": "num_attention_heads",
    "llama.attention.head_count_kv": "num_key_value_heads",
}
ROTATED = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}


def describe_model(writer, config):
    for key, setting in SIZES.items():
        writer.add_uint32(key, config[setting])
    writer.add_float32("llama.rope.freq_base", config["rope_theta"])
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])


def describe_vocabulary(writer, folder):
    published = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    by_number = {number: piece for piece, number in published["model"]["vocab"].items()}
    kinds = [TokenType.NORMAL] * len(by_number)
    for added in published["added_tokens"]:
        kinds[added["id"]] = TokenType.CONTROL
    writer.add_string("tokenizer.ggml.model", "gpt2")
    writer.add_string("tokenizer.ggml.pre", "smollm")
    writer.add_array("tokenizer.ggml.tokens", [by_number[number] for number in range(len(by_number))])
    writer.add_token_types(kinds)
    SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def tensors(folder, config):
    names = TensorNameMap(MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(folder / "model.safetensors", framework="numpy") as file:
        for key in file.offset_keys():
            layer, values = names[key.removesuffix(".weight")], file.get_tensor(key).astype(numpy.float32)
            if heads := config.get(ROTATED.get(layer.rpartition(".")[2])):
                # The two libraries pair a head's rows differently for the rotary embedding.
                values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            yield f"{layer}.weight", values


def main(folder, file):
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    writer = GGUFWriter(file, arch="llama")
    describe_model(writer, config)
    describe_vocabulary(writer, folder)
    for name, values in tensors(folder, config):
        precision = GGMLQuantizationType.Q8_0 if values.ndim == 2 else GGMLQuantizationType.F32
        writer.add_tensor(name, quantize(values, precision), raw_dtype=precision)
    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
