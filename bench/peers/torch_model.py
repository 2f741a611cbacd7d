"""What the torch peers share: a model in the precision that is faster here, and the best size of a micro-batch."""

import time

import psutil
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM
from transformers.utils.logging import disable_progress_bar

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
# Beyond this many tokens, a larger micro-batch has nothing left to spread the weights' cost over.
MOST_BATCH_TOKENS = 4096
SHARE_FOR_ACTIVATIONS = 0.75

disable_progress_bar()


def seconds_of(work, tries=1):
    """The fastest of its tries."""
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def faster_precision(rows, backward):
    """By one projection of so many rows. A CPU without bf16 instructions emulates them."""

    def seconds_in(precision):
        x, weight = (torch.randn(shape, dtype=DTYPES[precision]) for shape in [(rows, 1024), (3072, 1024)])
        return seconds_of(lambda: (x @ weight.T) @ weight if backward else x @ weight.T, tries=3)

    return min(DTYPES, key=seconds_in)


def load_base(folder, precision):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=DTYPES[precision], attn_implementation="sdpa")


def load_trainable(folder, adapter, precision):
    # Left to itself, PEFT would keep the adapter in fp32 and convert every activation on its way in and out.
    model = PeftModel.from_pretrained(load_base(folder, precision), adapter, is_trainable=True, autocast_adapter_dtype=False)
    return model.to(DTYPES[precision]).train()


def fits_in_memory(model, tokens):
    """Whether autograd can keep the layers' activations for so many tokens, by a count of what it saves."""
    config = model.config
    in_layer = 4 * config.intermediate_size + 7 * config.hidden_size + 5 * config.num_attention_heads * config.head_dim
    needed = tokens * config.num_hidden_layers * in_layer * model.dtype.itemsize
    return needed < SHARE_FOR_ACTIVATIONS * psutil.virtual_memory().available


def best_micro_batch(model, count, length):
    """Doubles the size for as long as that makes the layers' passes over a sequence cheaper.

    The trial also warms the process's memory up, so it runs even where only one size fits.
    """
    layers = model.get_base_model().model

    def seconds_each(size):
        ids = torch.randint(1000, (size, length))
        seconds = seconds_of(lambda: layers(input_ids=ids, use_cache=False).last_hidden_state.sum().backward())
        model.zero_grad()
        return seconds / size

    sizes = [size for size in (1, 2, 4, 8) if count % size == 0 and size * length <= MOST_BATCH_TOKENS]
    sizes = [size for size in sizes if fits_in_memory(model, size * length)]
    if count == 1 or not sizes:
        return 1
    best, least = 1, seconds_each(1)
    for size in sizes[1:]:
        seconds = seconds_each(size)
        if seconds >= least:
            break
        best, least = size, seconds
    return best
