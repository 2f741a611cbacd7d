"""SGLang's own request classes and reply writer, around a scripted model.

Takes the path of its wheel, and optionally --incremental-streaming-output.
"""

import asyncio
import base64
import dataclasses
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import msgspec
import numpy as np
from pydantic import TypeAdapter
from scripted_server import CONTEXT_LENGTH, candidates, experts, refuse_unknown, script, serve, spell
from wheel_imports import use_wheel

REAL = """api.v1.api_types srt.environ srt.managers.io_struct srt.managers.req_types srt.managers.tokenizer_manager
srt.managers.tokenizer_control_mixin srt.utils.aio_rwlock
srt.lora.lora_registry srt.sampling.sampling_mask srt.sampling.sampling_params srt.utils.field_validators"""
use_wheel(sys.argv[1], [f"sglang.{name}" for name in REAL.split()])
sys.modules["uvloop"] = SimpleNamespace(EventLoopPolicy=asyncio.DefaultEventLoopPolicy)

from sglang.api.v1 import api_types
from sglang.srt.lora.lora_registry import LoRARegistry
from sglang.srt.managers import io_struct, tokenizer_control_mixin, tokenizer_manager
from sglang.srt.managers.req_types import FINISH_LENGTH, FINISH_MATCHED_TOKEN
from sglang.srt.sampling.sampling_mask import SamplingMaskChunk
from sglang.srt.sampling.sampling_params import SamplingParams

tokenizer_manager.get_serving = lambda: SimpleNamespace(batch_notify_size=1)
tokenizer_manager.try_build_beam_search_out_dict = lambda *_: None
tokenizer_manager.unwrap_from_pickle = lambda value: value
manager = object.__new__(tokenizer_manager.TokenizerManager)
manager.incremental_streaming_output = "--incremental-streaming-output" in sys.argv
manager.canary_info_hook = manager.dump_requests_folder = manager.crash_dump_folder = None
manager.enable_metrics = manager.enable_lora = manager.skip_tokenizer_init = False
manager.config_value = lambda _: "default"
manager.auto_create_handle_loop = lambda: None
tokenizer_manager.get_lora = lambda: SimpleNamespace(enable_lora=True, max_host_loras=None)
tokenizer_control_mixin.get_lora = tokenizer_manager.get_lora
tokenizer_control_mixin.get_parallel = lambda: SimpleNamespace(dp_size=1)
understood = {}
scales = {}


async def update_adapter(request):
    """As SGLang's workers do, it takes every .safetensors file for weights, and scales by alpha / r."""
    if isinstance(request, io_struct.LoadLoRAAdapterReqInput):
        folder = Path(request.lora_path)
        assert [file.name for file in folder.glob("*.safetensors")] == ["adapter_model.safetensors"]
        config = json.loads((folder / "adapter_config.json").read_text())
        scales[request.lora_id] = config["lora_alpha"] / config["r"]
    return [io_struct.LoRAUpdateOutput(success=True)]


async def restart(_):
    manager.lora_registry, manager.lora_update_lock = LoRARegistry(), asyncio.Lock()
    manager.lora_ref_cache, manager.pending_lora_unloads = {}, {}
    manager.update_lora_adapter_communicator = update_adapter
    return "{}"


def adapter_route(request_class, handle):
    async def route(body):
        refuse_unknown(body, request_class.__struct_fields__)
        result = await handle(request_class(**body))
        if not result.success:
            raise ValueError(result.error_message)
        return "{}"

    return route


async def loaded(_):
    return json.dumps(list(manager.lora_registry.get_all_adapters()))


def with_defaults(struct, default, **fields):
    required = [field.name for field in msgspec.structs.fields(struct) if field.required]
    return struct(**{**dict.fromkeys(required, default), **fields})


def scheduler_output(request, some, count, finish):
    ids, offsets = io_struct.flatten_output_ids([some])
    top = [candidates(token, request.top_logprobs_num) for token in some]
    rows = experts(request.routed_experts_start_len, len(request.input_ids) + count - 1, "int32")
    survivors = np.array([[token, token + 1] for token in some]).ravel()
    mask = SamplingMaskChunk(lengths=np.full(len(some), 2), token_ids=survivors, logprobs=np.zeros(len(some)))
    stats = with_defaults(io_struct.RequestOutputStats, 0, prompt_tokens=len(request.input_ids), cached_tokens=2)
    return with_defaults(
        io_struct.BatchStrOutput,
        None,
        rids=["id"],
        request_stats=[stats],
        finished_reasons=[finish and finish.to_json()],
        output_strs=[spell(some)],
        output_ids_flat=ids,
        output_ids_offsets=offsets,
        completion_tokens=[count],
        reasoning_tokens=[0],
        output_token_logprobs_idx=[some],
        output_token_logprobs_val=[[candidates(token, 1)[0][1] for token in some]],
        output_top_logprobs_idx=[[[id for id, _ in row] for row in top]],
        output_top_logprobs_val=[[[value for _, value in row] for row in top]],
        output_token_sampling_mask=[mask],
        routed_experts=[base64.b64encode(rows).decode() if finish and request.return_routed_experts else None],
    )


async def generate(body):
    refuse_unknown(body, [field.name for field in dataclasses.fields(io_struct.GenerateReqInput)])
    api_types.GenerateRequest.from_json_value(body)
    request = TypeAdapter(io_struct.GenerateReqInput).validate_python(body)
    request.normalize_batch_and_arguments()
    params = SamplingParams(**request.sampling_params)
    params.verify(vocab_size=256)
    understood.update(msgspec.structs.asdict(params), cache_salt=request.cache_salt)
    if request.lora_path:
        await manager._resolve_lora_path(request)
        await manager.lora_registry.release(request.lora_id)
    understood.update(scale=scales.get(request.lora_id))

    timing = Mock(first_token_time=1.0, trace_ctx=Mock(tracing_enable=False), get_e2e_latency=lambda: 0.1)
    state = tokenizer_manager.ReqState([], False, asyncio.Event(), request, timing)
    manager.rid_to_state = {"id": state}
    tokens, stopped = script(params.max_new_tokens, params.stop_token_ids or ())
    finish = FINISH_MATCHED_TOKEN(tokens[-1]) if stopped else FINISH_LENGTH(len(tokens))
    chunks = []
    for count, token in enumerate(tokens, 1):
        output = scheduler_output(request, [token], count, finish if count == len(tokens) else None)
        await manager._handle_batch_output(output)
        if state.out_list:
            chunks.append(json.dumps(state.out_list.pop()))
    return [f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]] if request.stream else chunks[0]


async def server_info(_):
    return json.dumps(api_types.GetServerInfoResponse(max_context_length=CONTEXT_LENGTH).to_json_value())


async def detokenize(body):
    refuse_unknown(body, api_types.OpenAiDetokenizeRequest.__struct_fields__)
    api_types.OpenAiDetokenizeRequest.from_json_value(body)
    return json.dumps(api_types.OpenAiDetokenizeResponse(text=spell(body["tokens"])).to_json_value())


async def last_request(_):
    return msgspec.json.encode(understood, enc_hook=repr).decode()


asyncio.run(restart(None))
serve(
    {"/generate": generate, "/server_info": server_info, "/detokenize": detokenize}
    | {"/load_lora_adapter": adapter_route(io_struct.LoadLoRAAdapterReqInput, manager.load_lora_adapter)}
    | {"/unload_lora_adapter": adapter_route(io_struct.UnloadLoRAAdapterReqInput, manager.unload_lora_adapter)}
    | {"/last": last_request, "/loaded": loaded, "/restart": restart}
)
