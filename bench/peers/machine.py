"""For each line of JSON on standard input, the seconds that torch takes for one fp32 product of that shape."""

import json
import sys
import timeit

import torch

for line in sys.stdin:
    job = json.loads(line)
    x, weight = torch.ones(job["rows"], job["inputs"]), torch.ones(job["outputs"], job["inputs"])
    print(min(timeit.repeat(lambda: x @ weight.T, number=1, repeat=job["tries"])), flush=True)
