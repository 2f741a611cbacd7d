"""Opens our folders and exports with `datasets`, and has TRL train a step on each that is meant for it."""

import contextlib
import json
import sys

import datasets
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer
from trl.experimental.orpo import ORPOConfig, ORPOTrainer

TRAINERS = {"sft": (SFTTrainer, SFTConfig), "dpo": (DPOTrainer, DPOConfig), "orpo": (ORPOTrainer, ORPOConfig)}
job = json.load(sys.stdin)
tokenizer = AutoTokenizer.from_pretrained(job["model"], pad_token="<|endoftext|>")


def load(path):
    if "." not in path.rsplit("/", 1)[-1]:
        return datasets.load_from_disk(path)
    kind = "parquet" if path.endswith(".parquet") else "json"
    return datasets.load_dataset(kind, data_files={"train_dpo": path}, cache_dir=job["scratch"])


def train(method, rows):
    trainer_class, config = TRAINERS[method]
    model = AutoModelForCausalLM.from_pretrained(job["model"])
    weights = model.model.norm.weight.detach().clone()
    settings = {"max_steps": 1, "per_device_train_batch_size": 2, "use_cpu": True, "bf16": False, "save_strategy": "no"}
    args = config(job["scratch"], learning_rate=1e-3, report_to=[], **settings)
    trainer = trainer_class(model=model, args=args, train_dataset=rows, processing_class=tokenizer)
    loss = trainer.train().training_loss
    tokens = trainer.train_dataset.select_columns([key for key in trainer.train_dataset.column_names if "ids" in key])
    return {"loss": loss, "moved": not model.model.norm.weight.equal(weights), "tokens": list(tokens)}


answers = {}
with contextlib.redirect_stdout(sys.stderr):
    for path, methods in job["inputs"].items():
        splits = load(path)
        answers[path] = {name: list(rows) for name, rows in splits.items()}
        answers[path] |= {method: train(method, splits["train_dpo"]) for method in methods}
json.dump(answers, sys.stdout)
