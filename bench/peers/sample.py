"""Plays conversations in transformers: sample.py MODEL. It prints its precision, and then answers each line of JSON.

The agents move in step, as one batch with no padding. The system prompt is read once, and the cache is kept between
turns. A plain loop is faster than `generate`.
"""

import json
import sys

import torch
from torch_model import faster_precision, load_base
from transformers import DynamicCache

precision = faster_precision(rows=8, backward=False)
model = load_base(sys.argv[1], precision)
print(json.dumps(precision), flush=True)


@torch.inference_mode()
def play(system, inputs, replyTokens, temperature):
    cache = DynamicCache(config=model.config)
    if system:
        model.model(input_ids=torch.tensor([system]), past_key_values=cache)
        cache.batch_repeat_interleave(len(inputs))
    replies = []
    for told in torch.tensor(inputs).unbind(1):
        unread = torch.cat([*replies[-1:], told], 1)
        for _ in range(replyTokens):
            logits = model(input_ids=unread, past_key_values=cache, logits_to_keep=1).logits[:, -1].float()
            unread = (logits / temperature).softmax(-1).multinomial(1) if temperature else logits.argmax(-1, keepdim=True)
            replies.append(unread)
    return torch.cat(replies, 1).tolist()


for line in sys.stdin:
    print(json.dumps(play(**json.loads(line))), flush=True)
