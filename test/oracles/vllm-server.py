"""vLLM's own request classes and reply writers, around a scripted model. Takes the path of its wheel."""

import asyncio
import base64
import dataclasses
import os
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import msgspec
from scripted_server import CONTEXT_LENGTH, candidates, experts, refuse_unknown, script, serve, spell
from wheel_imports import use_wheel

REAL = """envs exceptions logprobs outputs sampling_params utils.collection_utils utils.serial_utils v1.serial_utils
entrypoints.generate.base.protocol entrypoints.generate.base.serving entrypoints.serve.engine.protocol
entrypoints.serve.tokenize.protocol entrypoints.serve.utils.api_utils
entrypoints.openai.models.serving entrypoints.serve.engine.serving entrypoints.serve.lora.protocol
lora.peft_helper lora.request utils.counter
entrypoints.scale_out.token_in_token_out.protocol entrypoints.scale_out.token_in_token_out.serving"""
use_wheel(sys.argv[1], [f"vllm.{name}" for name in REAL.split()])
sys.modules["pybase64"] = base64
os.environ["VLLM_ALLOW_RUNTIME_LORA_UPDATING"] = "1"

import vllm.entrypoints.serve
import vllm.utils


def error_response(message, err_type="BadRequestError", status_code=400, param=None):
    return ErrorResponse(error={"message": message, "type": err_type, "code": int(status_code), "param": param})


def unless_error(reply):
    if isinstance(reply, ErrorResponse):
        raise ValueError(reply.error.message)
    return reply


vllm.utils.random_uuid = lambda: "id"
vllm.entrypoints.serve.create_error_response = error_response

from vllm.entrypoints.openai.models.serving import OpenAIServingModels
from vllm.entrypoints.scale_out.token_in_token_out.protocol import GenerateRequest
from vllm.entrypoints.scale_out.token_in_token_out.serving import ServingTokens
from vllm.entrypoints.serve.engine.protocol import ErrorResponse, ModelCard, ModelList
from vllm.entrypoints.serve.lora.protocol import LoadLoRAAdapterRequest, UnloadLoRAAdapterRequest
from vllm.entrypoints.serve.tokenize.protocol import DetokenizeRequest, DetokenizeResponse
from vllm.logprobs import Logprob
from vllm.lora.peft_helper import PEFTHelper
from vllm.outputs import CompletionOutput, RequestOutput, SamplingMask
from vllm.sampling_params import SamplingParams, StructuredOutputsParams

serving = object.__new__(ServingTokens)
serving.enable_prompt_tokens_details = True
serving.enable_force_include_usage = serving.enable_log_outputs = serving.return_tokens_as_token_ids = False
serving.request_logger = None
understood = {}
scales = {}


async def add_lora(request):
    scales[request.lora_name] = PEFTHelper.from_local_dir(request.lora_path, CONTEXT_LENGTH).vllm_lora_scaling_factor
    return True


async def restart(_):
    serving.models = OpenAIServingModels(Mock(add_lora=add_lora), [SimpleNamespace(name="served")])
    return "{}"


async def load(body):
    refuse_unknown(body, LoadLoRAAdapterRequest.model_fields)
    return unless_error(await serving.models.load_lora_adapter(LoadLoRAAdapterRequest.model_validate(body)))


async def unload(body):
    refuse_unknown(body, UnloadLoRAAdapterRequest.model_fields)
    return unless_error(await serving.models.unload_lora_adapter(UnloadLoRAAdapterRequest.model_validate(body)))


async def loaded(_):
    return msgspec.json.encode(list(serving.models.lora_requests)).decode()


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
    unless_error(await serving._check_model(request))
    adapter = serving._maybe_get_adapters(request)
    understood.update(scale=adapter and scales[adapter.lora_name])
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


asyncio.run(restart(None))
serve(
    {"/inference/v1/generate": generate, "/v1/models": models, "/detokenize": detokenize}
    | {"/v1/load_lora_adapter": load, "/v1/unload_lora_adapter": unload}
    | {"/last": last_request, "/loaded": loaded, "/restart": restart}
)
