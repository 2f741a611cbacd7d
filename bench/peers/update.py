"""A LoRA update in transformers and PEFT: update.py MODEL ADAPTER.

The first line of JSON on standard input has the sequences, and is answered with the settings chosen for them.
Each later line asks for one update, which is timed from the inside.
"""

import json
import resource
import sys
import time

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from torch_model import best_micro_batch, faster_precision, fits_in_memory, load_trainable

LOGIT_ROWS_WHEN_CHECKPOINTING = 512

precision = faster_precision(rows=256, backward=True)
model = load_trainable(*sys.argv[1:], precision)
base = model.get_base_model()
weights = [weight for weight in model.parameters() if weight.requires_grad]
optimizer = torch.optim.AdamW(weights, lr=0.0, fused=True)


def summed_loss(hidden, targets):
    return torch.nn.functional.cross_entropy(base.lm_head(hidden).float(), targets, reduction="sum")


def batch_loss(batch, checkpointing):
    """Padding on the right needs no attention mask, and logits are made only where there is loss."""
    rows = [torch.tensor(one["tokens"][: one["positions"][-1]]) for one in batch]
    states = base.model(input_ids=pad_sequence(rows, batch_first=True), use_cache=False).last_hidden_state
    hidden = torch.cat([state[torch.tensor(one["positions"]) - 1] for state, one in zip(states, batch)])
    targets = torch.tensor([one["tokens"][at] for one in batch for at in one["positions"]])
    if not checkpointing:
        return summed_loss(hidden, targets)
    parts = zip(hidden.split(LOGIT_ROWS_WHEN_CHECKPOINTING), targets.split(LOGIT_ROWS_WHEN_CHECKPOINTING))
    return sum(checkpoint(summed_loss, *part, use_reentrant=False) for part in parts)


def update(sequences, micro_batch, checkpointing):
    start = time.perf_counter()
    count = sum(len(one["positions"]) for one in sequences)
    loss = 0.0
    for first in range(0, len(sequences), micro_batch):
        part = batch_loss(sequences[first : first + micro_batch], checkpointing) / count
        part.backward()
        loss += part.item()
    norm = torch.nn.utils.clip_grad_norm_(weights, 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return {"seconds": time.perf_counter() - start, "loss": loss, "gradNorm": norm.item()}


update([{"tokens": list(range(80)), "positions": list(range(8, 80))}], 1, False)
# Neighbours of about one length need the least padding.
sequences = sorted(json.loads(sys.stdin.readline())["sequences"], key=lambda one: len(one["tokens"]))
longest = len(sequences[-1]["tokens"])
checkpointing = not fits_in_memory(model, longest)
if checkpointing:
    model.gradient_checkpointing_enable({"use_reentrant": False})
micro_batch = best_micro_batch(model, len(sequences), longest)
print(json.dumps({"precision": precision, "microBatch": micro_batch, "checkpointing": checkpointing}), flush=True)

for _ in sys.stdin:
    outcome = update(sequences, micro_batch, checkpointing)
    print(json.dumps({**outcome, "peakBytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}), flush=True)
