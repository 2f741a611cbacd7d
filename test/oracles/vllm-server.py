"""vLLM's own request classes and reply writers, around a scripted model. Takes the path of its wheel."""

import base64
import dataclasses
import sys
from types import SimpleNamespace

import msgspec
from scripted_server import CONTEXT_LENGTH, candidates, experts, refuse_unknown, script, serve, spell
from wheel_imports import use_wheel

REAL = """envs exceptions logprobs outputs sampling_params utils.collection_utils utils.serial_utils v1.serial_utils
entrypoints.generate.base.protocol entrypoints.generate.base.serving entrypoints.serve.engine.protocol
entrypoints.serve.tokenize.protocol entrypoints.serve.utils.api_utils
entrypoints.scale_out.token_in_token_out.protocol entrypoints.scale_out.token_in_token_out.serving"""
use_wheel(sys.argv[1], [f"vllm.{name}" for name in REAL.split()])
sys.modules["pybase64"] = base64

import vllm.utils

vllm.utils.random_uuid = lambda: "id"

from vllm.entrypoints.scale_out.token_in_token_out.protocol import GenerateRequest
from vllm.entrypoints.scale_out.token_in_token_out.serving import ServingTokens
from vllm.entrypoints.serve.engine.protocol import ModelCard, ModelList
from vllm.entrypoints.serve.tokenize.protocol import DetokenizeRequest, DetokenizeResponse
from vllm.logprobs import Logprob
from vllm.outputs import CompletionOutput, RequestOutput, SamplingMask
from vllm.sampling_params import SamplingParams, StructuredOutputsParams

serving = object.__new__(ServingTokens)
serving.enable_prompt_tokens_details = True
serving.enable_force_include_usage = serving.enable_log_outputs = serving.return_tokens_as_token_ids = False
understood = {}


async def outputs(request):
    params = request.sampling_params
    tokens, stopped = script(params.max_tokens, params.stop_token_ids)
    end = len(request.token_ids) + len(tokens) - 1
    for some in [[token] for token in tokens] if request.stream else [tokens]:
        done = some[-1] == tokens[-1]
        output = CompletionOutput(
            index=0,
            text="",
            token_ids=some,
            cumulative_logprob=None,
            logprobs=[{id: Logprob(value) for id, value in candidates(token, params.logprobs or 1)} for token in some],
            sampling_mask=SamplingMask([[token, token + 1] for token in some]),
            routed_experts=experts(params.routed_experts_prompt_start, end, "uint16") if done else None,
            finish_reason=("stop" if stopped else "length") if done else None,
        )
        yield RequestOutput("id", None, request.token_ids, None, [output], done, num_cached_tokens=2)


async def generate(body):
    refuse_unknown(body, GenerateRequest.model_fields)
    refuse_unknown(body["sampling_params"], SamplingParams.__struct_fields__)
    constraints = [field.name for field in dataclasses.fields(StructuredOutputsParams)]
    refuse_unknown(body["sampling_params"].get("structured_outputs", {}), constraints)
    request = GenerateRequest.model_validate(body)
    understood.update(msgspec.structs.asdict(request.sampling_params), cache_salt=request.cache_salt)
    arguments = (request, outputs(request), "id", request.model, SimpleNamespace())
    if request.stream:
        return [event async for event in serving.serve_tokens_stream_generator(*arguments)]
    return (await serving.serve_tokens_full_generator(*arguments)).model_dump_json()


async def models(_):
    return ModelList(data=[ModelCard(id="served", max_model_len=CONTEXT_LENGTH)]).model_dump_json()


async def detokenize(body):
    refuse_unknown(body, DetokenizeRequest.model_fields)
    return DetokenizeResponse(prompt=spell(DetokenizeRequest.model_validate(body).tokens)).model_dump_json()


async def last_request(_):
    return msgspec.json.encode(understood).decode()


serve({"/inference/v1/generate": generate, "/v1/models": models, "/detokenize": detokenize, "/last": last_request})
