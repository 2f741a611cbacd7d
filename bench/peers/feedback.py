"""For each line of JSON on standard input: one SDPO update in transformers and PEFT, a save, and the next first token."""

import json
import math
import sys
import time

import torch
from peft import PeftModel, load_peft_weights, set_peft_model_state_dict
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM
from transformers.utils.logging import disable_progress_bar

model_folder, first_adapter, scratch = sys.argv[1:]
disable_progress_bar()
base = AutoModelForCausalLM.from_pretrained(model_folder, dtype=torch.float32, attn_implementation="sdpa")
model = PeftModel.from_pretrained(base, first_adapter, is_trainable=True)
weights = [weight for weight in model.parameters() if weight.requires_grad]
optimizer = torch.optim.AdamW(weights, betas=(0.5, 0.999), weight_decay=0.0, fused=True)


def reply_logprobs(samples, role):
    """Padding on the right needs no attention mask, and logits are made only for the replies."""
    rows = [torch.tensor(sample[role] + sample["reply"][:-1]) for sample in samples]
    hidden = base.model(input_ids=pad_sequence(rows, batch_first=True), use_cache=False).last_hidden_state
    spans = [hidden[at, len(sample[role]) - 1 : len(rows[at])] for at, sample in enumerate(samples)]
    return base.lm_head(torch.cat(spans)).log_softmax(-1).split([len(span) for span in spans])


def with_tail(logprobs):
    tail = (1 - logprobs.double().exp().sum(-1, keepdim=True)).clamp(min=1e-6)
    return torch.cat([logprobs.double(), tail.log()], -1)


def loss_on(sample, student, teacher, job):
    alpha = job["alpha"]
    top, ids = teacher.topk(job["teacher_top_k"])
    q, s = with_tail(top), with_tail(student.gather(-1, ids))
    mixture = torch.logaddexp(q + math.log(alpha), s + math.log(1 - alpha))
    divergence = (alpha * q.exp() * (q - mixture) + (1 - alpha) * s.exp() * (s - mixture)).sum(-1)
    current = student.detach().gather(-1, torch.tensor(sample["reply"])[:, None])[:, 0]
    return (divergence * (current - torch.tensor(sample["sampled"])).exp().clamp(max=job["is_clip"])).mean()


for line in sys.stdin:
    job = json.loads(line)
    samples, size = job["samples"], job["microBatch"]
    set_peft_model_state_dict(model, load_peft_weights(job["adapter"]))
    optimizer.param_groups[0]["lr"] = job["learning_rate"]

    start = time.perf_counter()
    total = 0.0
    for first in range(0, len(samples), size):
        batch = samples[first : first + size]
        with torch.no_grad():
            teachers = reply_logprobs(batch, "teacher")
        loss = sum(loss_on(*one, job) for one in zip(batch, reply_logprobs(batch, "student"), teachers)) / len(samples)
        loss.backward()
        total += loss.item()
    norm = torch.nn.utils.clip_grad_norm_(weights, job["max_grad_norm"])
    optimizer.step()
    optimizer.zero_grad()
    model.save_pretrained(f"{scratch}/peer", save_embedding_layers=False)
    torch.save(optimizer.state_dict(), f"{scratch}/peer/optimizer.pt")
    with torch.no_grad():
        model(input_ids=torch.tensor([job["prompt"]]), logits_to_keep=1).logits.argmax().item()
    print(json.dumps({"seconds": time.perf_counter() - start, "total_loss": total, "grad_norm": norm.item()}), flush=True)
