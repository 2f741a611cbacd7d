"""The three-turn task for verifiers' eval: sums.py STUB_URL OUTPUT_FOLDER.

Each line of JSON on standard input asks for one run, and one on standard output gives its outcome.

The harnesses that verifiers ships start a program for each rollout and reach tools over MCP. This one is the cheapest
that its contract allows: a loop in the eval's own process, which calls the tool directly and needs no SDK.
"""

import gc
import json
import sys
import time

import aiohttp
import uvloop
import verifiers.v1 as vf
from verifiers.v1.cli.eval.runner import run_eval
from verifiers.v1.configs.cli.eval import EvalConfig
from verifiers.v1.runtimes import ProgramResult

__all__ = ["SumsTaskset", "LoopHarness"]

NUMBERS = {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}, "required": ["a", "b"]}
TOOLS = [{"type": "function", "function": {"name": "add", "description": "Adds two numbers.", "parameters": NUMBERS}}]


class SumsData(vf.TaskData):
    total: int


class SumsTask(vf.Task[SumsData]):
    @vf.reward(weight=1.0)
    async def correct(self, trace: vf.Trace) -> float:
        return float(trace.last_reply == str(self.data.total))


class SumsConfig(vf.TasksetConfig):
    episodes: int = 1


class SumsTaskset(vf.Taskset[SumsTask, SumsConfig]):
    def load(self):
        for n in range(self.config.episodes):
            prompt = f"What is {n} + {n + 1} + {n + 2}?"
            data = SumsData(prompt=prompt, system_prompt="Use the tool, and answer with a number.", total=3 * n + 3)
            yield SumsTask(data, self.config.task)


class LoopHarness(vf.Harness[vf.HarnessConfig]):
    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False
    http: aiohttp.ClientSession

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data):
        messages = [{"role": "system", "content": data.system_prompt}, {"role": "user", "content": data.prompt}]
        headers = {"authorization": f"Bearer {secret}"}
        for _ in range(20):
            body = {"model": ctx.model, "messages": messages, "tools": TOOLS}
            async with self.http.post(f"{endpoint}/chat/completions", json=body, headers=headers) as response:
                message = (await response.json())["choices"][0]["message"]
            messages.append(message)
            if not message.get("tool_calls"):
                break
            for call in message["tool_calls"]:
                args = json.loads(call["function"]["arguments"])
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(args["a"] + args["b"])})
        return ProgramResult(exit_code=0, stdout="", stderr="")


async def evaluate(url, folder, episodes, concurrency):
    config = EvalConfig(
        env={
            "taskset": {"id": "sums", "episodes": episodes},
            "agent": {"runtime": {"type": "subprocess"}},
            "interception": {"type": "server"},
        },
        model="stub",
        client={"type": "eval", "base_url": url, "api_key_var": "STUB_KEY"},
        max_concurrent=concurrency,
        output_dir=folder,
        rich=None,
        push=False,
    )
    async with aiohttp.ClientSession(raise_for_status=True) as LoopHarness.http:
        start = time.perf_counter()
        traces = [trace for episode in await run_eval(config) for trace in episode.traces]
        seconds = time.perf_counter() - start
    return {
        "seconds": seconds,
        "correct": sum(trace.reward for trace in traces),
        "calls": sum(len(trace.calls) for trace in traces),
    }


if __name__ == "__main__":
    # verifiers imports a taskset by its id.
    sys.modules["sums"] = sys.modules[__name__]
    # The collector then runs seldom, and skips all that the imports made.
    gc.freeze()
    gc.set_threshold(50_000)
    for line in sys.stdin:
        print(json.dumps(uvloop.run(evaluate(*sys.argv[1:], **json.loads(line)))), flush=True)
