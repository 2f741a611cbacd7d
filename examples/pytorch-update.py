"""Takes rollouts from Turnloom's HTTP routes into one policy-gradient update in PyTorch.

    turnloom serve --no-learn
    python examples/pytorch-update.py http://127.0.0.1:8788
"""

import json
import sys
import urllib.request
import uuid

import torch
from transformers import AutoModelForCausalLM

GATEWAY, ROLLOUTS = sys.argv[1], 4
BASE = json.load(urllib.request.urlopen(GATEWAY + "/v1/models"))["last_id"]  # "default" may have been taught since.


def post(path, body):
    request = urllib.request.Request(GATEWAY + path, json.dumps(body).encode(), {"content-type": "application/json"})
    return json.load(urllib.request.urlopen(request))


def rollout(question):
    """Any agent could run here, with /t/TRACE/v1 as its base URL. This one is rewarded for being brief."""
    trace = uuid.uuid4().hex
    request = {"model": BASE, "messages": [{"role": "user", "content": question}], "max_tokens": 24}
    reply = post(f"/t/{trace}/v1/chat/completions", {**request, "temperature": 1})
    reward = -len(reply["choices"][0]["message"]["content"] or "") / 100
    return post(f"/v1/traces/{trace}/close", {"reward": reward, "task": question})


def log_ratios(model, sample):
    """For each sampled token, its logprob now less its logprob then. The ids are never tokenised again."""
    ids, mask, sampled = (torch.tensor(sample[key]) for key in ("token_ids", "mask", "logprobs"))
    logits = model(ids[None, :-1]).logits[0, mask[1:]]
    return logits.log_softmax(-1).gather(-1, ids[mask, None])[:, 0] - sampled[mask]


traces = [rollout("What is a loom?") for _ in range(ROLLOUTS)]
mean = sum(trace["reward"] for trace in traces) / ROLLOUTS
samples = [(sample, trace["reward"] - mean) for trace in traces for sample in trace["samples"]]

model = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)


def loss():
    return -torch.cat([advantage * log_ratios(model, sample).exp() for sample, advantage in samples]).mean()


with torch.no_grad():
    gap = max(log_ratios(model, sample).abs().max().item() for sample, _ in samples)
before = loss()
before.backward()
optimizer.step()
# From here, load the weights into your engine and POST {"version": 1} to /v1/policy, which later samples then name.
print(json.dumps({"samples": len(samples), "logprob_gap": gap, "before": before.item(), "after": loss().item()}))
