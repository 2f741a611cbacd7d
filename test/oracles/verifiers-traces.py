"""verifiers as a reader and a writer of traces.jsonl. Given a file's text it loads it; given none it plays episodes."""

import json
import sys
import tempfile
from pathlib import Path

from verifiers.v1 import graph, types
from verifiers.v1.configs.agent import WireAgentConfig
from verifiers.v1.episode import EnvInfo, EvalRunInfo, GroupInfo, WireEpisode
from verifiers.v1.errors import ProviderError
from verifiers.v1.semantic import ParentLink
from verifiers.v1.task import WireTaskData
from verifiers.v1.trace import AgentInfo, Error, ModelCall, TimeSpan, TraceTask, WireTrace
from verifiers.v1.utils.trace_store import TRACES_FILE, read_episodes, write_episode

TASK = TraceTask[WireTaskData](type="Sum", key="sum", data=WireTaskData(idx=0, prompt="1 + 2?", seed=2**63 + 1))
TOOLS = [types.Tool(name="add", description="Adds.", parameters={"properties": {"a": {"maximum": 1.0}}})]


def new_trace(name, trainable=True):
    config = WireAgentConfig(model="tiny")
    return WireTrace(task=TASK, agent=AgentInfo[WireAgentConfig](name=name, trainable=trainable, config=config))


def turn(trace, prompt, pieces, reply, completion):
    """`pieces` are the tokens of each message of the prompt. Returns the reply's, with the generation prompt."""
    ids, spans = [], []
    for piece in pieces:
        spans.append((len(ids), len(ids) + len(piece)))
        ids += piece
    tokens = types.TurnTokens(
        prompt_ids=[*ids, 9],
        completion_ids=completion,
        completion_logprobs=[-token / 7 for token in completion],
        message_spans=spans,
        is_content=[True] * len(ids) + [False],
    )
    usage = types.Usage(prompt_tokens=len(ids), cached_input_tokens=1, completion_tokens=len(completion))
    response = types.Response(id="r", created=0, model="tiny", message=reply, finish_reason="stop", tokens=tokens)
    node = graph.prepare_turn(trace, prompt, TOOLS).commit(response)
    sampling = types.Sampling(temperature=0.7, top_k=5, stop=["END"])
    time = TimeSpan(start=trace.timing.start, end=trace.nodes[node].timestamp)
    trace.calls.append(ModelCall(node=node, model="tiny", sampling=sampling, usage=usage, time=time, finish_reason="stop"))
    return [9, *completion]


def play():
    solver = new_trace("solver")
    start = [types.SystemMessage(content="Be brief."), types.UserMessage(content="1 + 2?")]
    call = types.ToolCall(id="c1", name="add", arguments='{"a": 1.0}')
    calling = types.AssistantMessage(reasoning_content="Add.", tool_calls=[call])
    called = turn(solver, start, [[1, 2], [3]], calling, [10, 11])
    history = [*start, calling, types.ToolMessage(tool_call_id="c1", content="3", name="add")]
    turn(solver, history, [[1, 2], [3], called, [4]], types.AssistantMessage(content="Summary."), [12])
    solver.nodes[-1].semantic_parents.append(ParentLink(node=2, type="compaction_attempt"))
    turn(solver, history, [[1, 2], [3], called, [4]], types.AssistantMessage(content="Three."), [13, 14])
    solver.nodes[-1].advantages = [0.25, 0.25]
    turn(solver, history, [[1, 2], [3], called, [4]], types.AssistantMessage(content="Drei."), [15])
    # The call comes back with other tokens, which forks.
    turn(solver, history, [[1, 2], [3], [9, 20], [4]], types.AssistantMessage(content="Trois."), [16, 17])
    solver.calls.append(ModelCall(model="tiny", error=Error(type="ProviderError", message="Slow", status_code=429)))
    solver.record_reward("right", 0.5, 3)
    solver.record_metric("turns", 5)
    solver.ok = True
    solver.stop("agent_completed")

    user = new_trace("customer", trainable=False)
    turn(user, start, [[1, 2], [3]], types.AssistantMessage(content="Thanks."), [18])
    user.record_error(ProviderError("Gone"))
    labels = {"env": EnvInfo(id="sums"), "task": TASK, "group": GroupInfo(id="g"), "run": EvalRunInfo(id="r")}
    return [
        WireEpisode(**labels, ok=True, traces=[solver, user]),
        WireEpisode(**labels, errors=[Error(type="EnvError", message="No sandbox")]),
    ]


def samples_of(trace):
    """Branches as a trainer takes them: a node that several share trains in the first."""
    trained = set()
    for branch in trace.branches:
        if not branch.trainable:
            continue
        fresh = [id(node) not in trained for node in branch.nodes for _ in node.token_ids]
        trained.update(id(node) for node in branch.nodes)
        mask = [sampled and new for sampled, new in zip(branch.sampled_mask, fresh, strict=True)]
        logprobs = [value if kept else 0 for value, kept in zip(branch.logprobs, mask, strict=True)]
        if any(mask):
            advantages = {} if branch.advantages is None else {"advantages": branch.advantages}
            row = {"token_ids": branch.token_ids, "mask": mask, "logprobs": logprobs, **advantages}
            yield {"trace": trace.id, "reward": trace.reward, **row}


def main():
    text = json.load(sys.stdin)
    with tempfile.TemporaryDirectory() as given, tempfile.TemporaryDirectory() as again:
        given, again = Path(given), Path(again)
        if text is None:
            for episode in play():
                write_episode(given, episode)
        else:
            (given / TRACES_FILE).write_text(text, encoding="utf-8")
        episodes = read_episodes(given, WireTrace)
        for episode in episodes:
            write_episode(again, episode)
        trainable = [trace for episode in episodes if episode.ok for trace in episode.traces if trace.agent.trainable]
        answer = {
            "file": ((given if text is None else again) / TRACES_FILE).read_text(encoding="utf-8"),
            "samples": [sample for trace in trainable for sample in samples_of(trace)],
            "episodes": [{"ok": one.ok, "turns": one.num_turns, "agents": list(one.by_agent)} for one in episodes],
        }
    json.dump(answer, sys.stdout)


main()
