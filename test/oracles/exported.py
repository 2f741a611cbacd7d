"""Loads exports as their users would. Reads [{base, peft, merged, bfloat16, tokens}] on standard input."""

import json
import sys

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, logging

logging.disable_progress_bar()


@torch.no_grad()
def logprobs(model, tokens: list[int]) -> list[float]:
    logits = model(torch.tensor([tokens[:-1]])).logits[0]
    return logits.log_softmax(-1)[range(len(tokens) - 1), tokens[1:]].tolist()


def check(job: dict) -> dict:
    base = AutoModelForCausalLM.from_pretrained(job["base"], dtype=torch.float32)
    merged, report = AutoModelForCausalLM.from_pretrained(job["merged"], output_loading_info=True)
    narrow = AutoModelForCausalLM.from_pretrained(job["bfloat16"])
    rounded = [torch.equal(wide.bfloat16(), weight) for wide, weight in zip(merged.parameters(), narrow.parameters())]
    return {
        "base": logprobs(base, job["tokens"]),
        "peft": logprobs(PeftModel.from_pretrained(base, job["peft"]), job["tokens"]),
        "merged": logprobs(merged, job["tokens"]),
        "complaints": [str(complaint) for complaints in report.values() for complaint in complaints],
        "types": [str(merged.dtype), str(narrow.dtype)],
        "roundedAsTorch": all(rounded),
    }


json.dump([check(job) for job in json.load(sys.stdin)], sys.stdout)
