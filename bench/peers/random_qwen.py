"""Writes a model of Qwen3-0.6B's shape with random weights: random_qwen.py TOKENIZER_FOLDER OUT.

It borrows another model's tokenizer and chat template, with made-up words to fill Qwen's larger vocabulary.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, Qwen3Config

source, out = map(Path, sys.argv[1:])
partial = out.with_name(f"{out.name}.partial")
borrowed = json.loads((source / "config.json").read_text())
config = Qwen3Config(
    vocab_size=151_936,
    hidden_size=1024,
    intermediate_size=3072,
    num_hidden_layers=28,
    num_attention_heads=16,
    num_key_value_heads=8,
    head_dim=128,
    max_position_embeddings=40_960,
    rope_parameters={"rope_type": "default", "rope_theta": 1e6},
    tie_word_embeddings=True,
    **{name: borrowed[name] for name in ("bos_token_id", "eos_token_id")},
)
torch.manual_seed(0)
AutoModelForCausalLM.from_config(config, dtype=torch.float32).bfloat16().save_pretrained(partial)
# As Qwen's own config.json has it.
saved = json.loads((partial / "config.json").read_text())
saved["rope_theta"] = saved.pop("rope_parameters")["rope_theta"]
(partial / "config.json").write_text(json.dumps(saved))

tokenizer = json.loads((source / "tokenizer.json").read_text())
vocab = tokenizer["model"]["vocab"]
vocab.update({f"Ġword{at}": at for at in range(len(vocab), config.vocab_size)})
(partial / "tokenizer.json").write_text(json.dumps(tokenizer))
shutil.copyfile(source / "tokenizer_config.json", partial / "tokenizer_config.json")
partial.rename(out)
