"""verifiers' interception server: interception.py STUB_URL MODEL_FOLDER [SAVE_FOLDER].
With an empty MODEL_FOLDER it relays.

It prints its port, and then answers each line of JSON on standard input with one on standard output.
If SAVE_FOLDER is given, each finished conversation goes to traces.jsonl there, by verifiers' own writer.
"""

import asyncio
import gc
import json
import sys
from pathlib import Path

import uvloop
import verifiers.v1 as vf
from renderers import Qwen3RendererConfig
from verifiers.v1.clients import EvalClientConfig, ModelContext, TrainClientConfig
from verifiers.v1.interception.server import InterceptionServer
from verifiers.v1.session import RolloutSession
from verifiers.v1.trace import AgentInfo, TraceTask
from verifiers.v1.utils.trace_store import append_trace


def client_for(url, folder):
    endpoint = {"base_url": url, "api_key_var": "STUB_KEY"}
    if not folder:
        return EvalClientConfig(**endpoint)
    return TrainClientConfig(**endpoint, renderer=Qwen3RendererConfig(), renderer_model_name=folder)


def new_trace():
    return vf.Trace(task=TraceTask(type="Task", data=vf.TaskData(idx=0)), agent=AgentInfo(config=vf.AgentConfig()))


def recorded(trace):
    branches = trace.branches
    return {
        "calls": len(trace.calls),
        "messages": len(trace.nodes),
        "branches": len(branches),
        "tokens": branches[0].token_ids,
    }


async def serve(url, folder, save_folder=None):
    context = ModelContext(model="stub", client=client_for(url, folder))
    async with InterceptionServer() as server:
        print(server.port, flush=True)
        seats = []
        while line := await asyncio.to_thread(sys.stdin.readline):
            if count := json.loads(line).get("open"):
                sessions = [RolloutSession(ctx=context, trace=new_trace()) for _ in range(count)]
                seats = [(session, server.register(session)) for session in sessions]
                answer = [model_secret for _, (model_secret, _) in seats]
            else:
                answer = [recorded(session.trace) for session, _ in seats]
                for session, secrets in seats:
                    server.unregister(*secrets)
                    if save_folder:
                        await append_trace(Path(save_folder), session.trace, asyncio.Lock())
            print(json.dumps(answer), flush=True)


# The collector then runs seldom, and skips all that the imports made.
gc.freeze()
gc.set_threshold(50_000)
uvloop.run(serve(*sys.argv[1:]))
