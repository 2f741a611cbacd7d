"""One LoRA update in transformers and PEFT for each line of JSON on standard input, timed from the inside."""

import json
import sys
import time

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM
from transformers.utils.logging import disable_progress_bar

model_folder, adapter_folder, dtype = sys.argv[1:]
disable_progress_bar()
base = AutoModelForCausalLM.from_pretrained(model_folder, dtype=getattr(torch, dtype), attn_implementation="sdpa")
# Left to itself, PEFT would keep the adapter in fp32 and convert every activation on its way in and out.
model = PeftModel.from_pretrained(base, adapter_folder, is_trainable=True, autocast_adapter_dtype=False)
model.to(getattr(torch, dtype))
weights = [weight for weight in model.parameters() if weight.requires_grad]
optimizer = torch.optim.AdamW(weights, lr=0.0, fused=True)

for line in sys.stdin:
    job = json.loads(line)
    tokens, scored = torch.tensor(job["sequences"]), job["scored"]
    start = time.perf_counter()
    loss = 0.0
    for batch in tokens.split(job["microBatch"]):
        logits = model(input_ids=batch[:, :-1], logits_to_keep=scored, use_cache=False).logits
        part = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), batch[:, -scored:].flatten())
        part = part * len(batch) / len(tokens)
        part.backward()
        loss += part.item()
    norm = torch.nn.utils.clip_grad_norm_(weights, 1.0)
    optimizer.step()
    optimizer.zero_grad()
    print(json.dumps({"seconds": time.perf_counter() - start, "loss": loss, "gradNorm": norm.item()}), flush=True)
