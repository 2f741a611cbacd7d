"""transformers, PEFT and torch in fp32, one sequence at a time, as the reference for the embedded engine."""

import json
import sys

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM
from transformers.utils.logging import disable_progress_bar


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


def distributions(model, query):
    logits = model(torch.tensor([query["tokens"]])).logits[0, torch.tensor(query["positions"]) - 1]
    return torch.log_softmax(logits / query["temperature"], -1)


def logprobs(model, query):
    targets = torch.tensor(query["targets"]).view(len(query["positions"]), -1)
    return distributions(model, query).gather(1, targets).flatten()


@torch.no_grad()
def score(model, queries):
    return [logprobs(model, query).tolist() for query in queries]


def accumulate(model, queries):
    for query in queries:
        (logprobs(model, query) * torch.tensor(query["gradient"])).sum().backward()


def train(case):
    """Writes a checkpoint if one is asked for, a random adapter, its gradient, and the adapter after some steps."""
    folder, queries, adam = case["folder"], case["queries"], case["adam"]
    if "resave" in case:
        source = load(case["resave"]["from"]).to(getattr(torch, case["resave"]["dtype"]))
        source.save_pretrained(case["model"], max_shard_size="30KB")
    model = load(case["model"])
    answer = {"base": score(model, queries)}

    torch.manual_seed(0)
    model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", **case["lora"]))
    weights = {name.replace(".default", ""): weight for name, weight in model.named_parameters() if weight.requires_grad}
    for weight in weights.values():
        torch.nn.init.normal_(weight, std=case["spread"])
    model.save_pretrained(f"{folder}/start")
    answer["adapted"] = score(model, queries)
    top = distributions(model, queries[0]).topk(3)
    answer["top"] = {"ids": top.indices.flatten().tolist(), "logprobs": top.values.flatten().tolist()}

    optimizer = torch.optim.AdamW(
        weights.values(), adam["learningRate"], (adam["beta1"], adam["beta2"]), adam["epsilon"], adam["weightDecay"]
    )
    answer["norms"] = []
    for step in range(case["steps"]):
        accumulate(model, queries)
        if step == 0:
            save_file({name: weight.grad for name, weight in weights.items()}, f"{folder}/gradient.safetensors")
        answer["norms"].append(torch.nn.utils.clip_grad_norm_(weights.values(), adam["maxGradNorm"]).item())
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(f"{folder}/end")
    return answer


def score_adapter(case):
    return score(PeftModel.from_pretrained(load(case["model"]), case["adapter"]), case["queries"])


torch.set_num_threads(1)
disable_progress_bar()
request = json.load(sys.stdin)
job = {"train": train, "score": score_adapter}[request["job"]]
json.dump([job(case) for case in request["cases"]], sys.stdout)
