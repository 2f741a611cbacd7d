"""The official Tinker SDK, as a client and as a reader of requests. PYTHONPATH chooses its release."""

import base64
import json
import re
import sys

sys.modules["torch"] = None  # The SDK does without it, and it takes seconds to import.

import tinker
from tinker import types


def datum(tokens, **floats):
    shape = [len(tokens) - 1]
    inputs = {name: types.TensorData(data=data, dtype="float32", shape=shape) for name, data in floats.items()}
    inputs["target_tokens"] = types.TensorData(data=tokens[1:], dtype="int64", shape=shape)
    return types.Datum(model_input=types.ModelInput.from_ints(tokens[:-1]), loss_fn_inputs=inputs)


def act(url):
    service = tinker.ServiceClient(base_url=url, api_key="tml-test")
    model = service.create_lora_training_client("toy/bigram", rank=4, seed=1, train_unembed=False)
    wide = types.Datum(
        model_input=types.ModelInput.from_ints([9, 6]),
        loss_fn_inputs={
            "target_tokens": types.TensorData(data=[0, 0, 7, 99], dtype="int64", shape=[2, 2]),
            "weights": types.TensorData(data=[0.0] * 4, dtype="float32", shape=[2, 2]),
        },
    )
    forward = model.forward([datum([5, 6, 7, 8], weights=[0.0] * 3), wide], "cross_entropy").result()

    adam = types.AdamParams(learning_rate=0.001, beta1=0.9, beta2=0.99, eps=1e-8, weight_decay=0.01, grad_clip_norm=1)
    model.forward_backward([datum([5, 6, 7, 8], weights=[0.0, 0.5, -0.25])], "cross_entropy").result()
    model.optim_step(adam).result()
    marked = datum([5, 6, 7, 8], weights=[0.0, 1.0, 1.0], advantages=[0.0, 1.0, -0.5], logprobs=[0.0] * 3)
    model.forward_backward([marked], "cispo", {"clip_low_threshold": 1.0, "clip_high_threshold": 1.0}).result()
    model.optim_step(adam).result()

    state = model.save_state("turnloom-0").result().path
    sampler = service.create_sampling_client(model_path=model.save_weights_for_sampler("turnloom-0").result().path)
    params = types.SamplingParams(max_tokens=4, temperature=0.5, top_k=30, top_p=0.9, seed=7, stop=[2, 3])
    prompt = types.ModelInput.from_ints([5, 6, 7])
    sample = sampler.sample(prompt, 1, params, include_prompt_logprobs=True, topk_prompt_logprobs=2).result()
    model.save_weights_and_get_sampling_client().sample(prompt, 1, params).result()
    service.create_training_client_from_state_with_optimizer(state).save_state("turnloom-0").result()
    return {
        "forward": [output["logprobs"].data for output in forward.loss_fn_outputs],
        "tokens": sample.sequences[0].tokens,
        "logprobs": sample.sequences[0].logprobs,
        "promptLogprobs": sample.prompt_logprobs[1:],
        "top": [pair for row in sample.topk_prompt_logprobs[1:] for pair in row],
    }


TYPES = {
    "create_session": "CreateSessionRequest",
    "create_model": "CreateModelRequest",
    "optim_step": "OptimStepRequest",
    "save_weights": "SaveWeightsRequest",
    "save_weights_for_sampler": "SaveWeightsForSamplerRequest",
    "load_weights": "LoadWeightsRequest",
    "create_sampling_session": "CreateSamplingSessionRequest",
    "asample": "SampleRequest",
}


def read(request):
    """Through the SDK's own types, which fill in defaults and refuse unknown fields."""
    body = base64.b64decode(request["body"])
    if request["isProtobuf"]:
        from google.protobuf.json_format import MessageToDict
        from tinker.proto.tinker_public_pb2 import ForwardBackwardRequest

        return MessageToDict(ForwardBackwardRequest.FromString(body))
    fields = json.loads(re.sub(rb"turnloom-[0-9a-f-]+", b"NAME", body))
    if request["route"] not in TYPES:
        return fields
    message = getattr(types, TYPES[request["route"]]).model_validate(fields).model_dump(mode="json")
    # An optional flag means the same whether it is absent or false.
    return {name: value for name, value in message.items() if value not in (None, False) or type(value) is int}


job = json.load(sys.stdin)
json.dump(act(job["url"]) if "url" in job else [read(request) for request in job["requests"]], sys.stdout)
