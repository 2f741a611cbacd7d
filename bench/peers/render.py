"""Prompt ids from a peer: render.py transformers|renderers MODEL_FOLDER.

Each line of JSON on standard input is a job, and one on standard output gives the seconds and the ids' digest for each
of its conversations. `renderers` bridges from `previous` where a job has it; transformers can only start afresh.
"""

import gc
import hashlib
import json
import sys
import time
from array import array


def with_transformers(folder):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    return lambda history, added, tools, previous: tokenizer.apply_chat_template(
        history + added, tools=tools, add_generation_prompt=True, return_dict=False
    )


def with_renderers(folder):
    from renderers import Qwen3RendererConfig, create_renderer
    from renderers.tokenizer import load_tokenizer

    renderer = create_renderer(load_tokenizer(folder), Qwen3RendererConfig())

    def render(history, added, tools, previous):
        if previous:
            return renderer.bridge_to_next_turn(*previous, added, tools=tools).token_ids
        return renderer.render_ids(history + added, tools=tools, add_generation_prompt=True)

    return render


def timed(render, job, added):
    start = time.perf_counter()
    ids = render(job["history"], added, job["tools"], job.get("previous"))
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "digest": hashlib.sha256(array("I", ids)).hexdigest()}


render = {"transformers": with_transformers, "renderers": with_renderers}[sys.argv[1]](sys.argv[2])
# The collector then runs seldom, and skips all that the imports made.
gc.freeze()
gc.set_threshold(50_000)
for line in sys.stdin:
    job = json.loads(line)
    print(json.dumps([timed(render, job, added) for added in job["additions"]]), flush=True)
