"""A LoRA update in transformers and PEFT: update.py MODEL ADAPTER.

The first line of JSON on standard input has the sequences, and is answered with the settings chosen for them.
Each later line asks for one update, which is timed from the inside.
"""

import json
import sys
import time

import torch
from torch.nn.utils.rnn import pad_sequence
from torch_model import best_micro_batch, faster_precision, fits_in_memory, load_trainable

LOGIT_ROWS = 512

precision = faster_precision(rows=256, backward=True)
model = load_trainable(*sys.argv[1:], precision)
base = model.get_base_model()
weights = [weight for weight in model.parameters() if weight.requires_grad]
optimizer = torch.optim.AdamW(weights, lr=0.0, fused=True)


def accumulate(batch, count):
    """Padding on the right needs no attention mask. Logits are made only where there is loss, a slice at a time."""
    rows = [torch.tensor(one["tokens"][: one["positions"][-1]]) for one in batch]
    states = base.model(input_ids=pad_sequence(rows, batch_first=True), use_cache=False).last_hidden_state
    hidden = torch.cat([state[torch.tensor(one["positions"]) - 1] for state, one in zip(states, batch)])
    targets = torch.tensor([one["tokens"][at] for one in batch for at in one["positions"]])
    slices = [part.detach().requires_grad_() for part in hidden.split(LOGIT_ROWS)]
    total = 0.0
    for part, ids in zip(slices, targets.split(LOGIT_ROWS)):
        loss = torch.nn.functional.cross_entropy(base.lm_head(part).float(), ids, reduction="sum") / count
        loss.backward()
        total += loss.item()
    hidden.backward(torch.cat([part.grad for part in slices]))
    return total


def update(sequences, micro_batch):
    start = time.perf_counter()
    count = sum(len(one["positions"]) for one in sequences)
    loss = sum(accumulate(sequences[at : at + micro_batch], count) for at in range(0, len(sequences), micro_batch))
    norm = torch.nn.utils.clip_grad_norm_(weights, 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return {"seconds": time.perf_counter() - start, "loss": loss, "gradNorm": norm.item()}


update([{"tokens": list(range(80)), "positions": list(range(8, 80))}], 1)
# Neighbours of about one length need the least padding.
sequences = sorted(json.loads(sys.stdin.readline())["sequences"], key=lambda one: len(one["tokens"]))
longest = len(sequences[-1]["tokens"])
checkpointing = not fits_in_memory(model, longest)
if checkpointing:
    model.gradient_checkpointing_enable({"use_reentrant": False})
micro_batch = best_micro_batch(model, len(sequences), longest)
print(json.dumps({"precision": precision, "microBatch": micro_batch, "checkpointing": checkpointing}), flush=True)

for _ in sys.stdin:
    print(json.dumps(update(sequences, micro_batch)), flush=True)
