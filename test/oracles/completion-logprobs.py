"""The raw logprobs of completions under transformers. Reads {folder, cases: [{prompt, tokens}]} on standard input."""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, logging

logging.disable_progress_bar()

job = json.load(sys.stdin)
model = AutoModelForCausalLM.from_pretrained(job["folder"], dtype=torch.float32)


@torch.no_grad()
def logprobs(prompt: list[int], tokens: list[int]) -> list[float]:
    logits = model(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]
    return logits.log_softmax(-1)[range(len(tokens)), tokens].tolist()


json.dump([logprobs(case["prompt"], case["tokens"]) for case in job["cases"]], sys.stdout)
