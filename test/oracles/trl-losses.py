"""TRL's own trainers on fixed batches: each loss, and its gradient with respect to each trained token's logprob."""

import contextlib
import json
import os
import sys

os.environ.update(TRL_EXPERIMENTAL_SILENCE="1", TQDM_DISABLE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer
from trl.experimental.orpo import ORPOConfig, ORPOTrainer

ask = json.load(sys.stdin)
COMMON = dict(output_dir=ask["scratch"], use_cpu=True, bf16=False, gradient_checkpointing=False, report_to="none")
TEXT_PAIRS = Dataset.from_list([{"prompt": "a ", "chosen": "b", "rejected": "c"}])


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def build(trainer, config, **more):
    tokenizer = AutoTokenizer.from_pretrained(ask["model"], pad_token="<|endoftext|>")
    return trainer(model=load(ask["model"]), args=config, processing_class=tokenizer, **more)


def differentiate(trainer, batch, field="log_probs"):
    """The loss, and that field of the model's output with its gradient."""
    seen = []
    trainer.model.register_forward_hook(lambda _module, _inputs, output: seen.append(getattr(output, field)))
    trainer.model.train()
    loss = trainer.compute_loss(trainer.model, batch)
    seen[0].retain_grad()
    loss.backward()
    return loss.item(), seen[0]


def where(mask, values):
    return [row[keep.bool()].tolist() for row, keep in zip(values, mask, strict=True)]


def sft(rows):
    examples = [{"input_ids": row["tokens"], "assistant_masks": row["mask"]} for row in rows]
    trainer = build(SFTTrainer, SFTConfig(**COMMON), train_dataset=Dataset.from_list(examples))
    batch = trainer.data_collator(list(trainer.train_dataset))
    trained = batch["labels"][:, 1:] != -100
    loss, logprobs = differentiate(trainer, batch)
    return {"loss": loss, "gradients": where(trained, logprobs.grad)}


def dpo(case):
    config = DPOConfig(beta=case["beta"], **COMMON)
    trainer = build(DPOTrainer, config, ref_model=load(ask["reference"]), train_dataset=TEXT_PAIRS)
    batch = trainer.data_collator([{f"{part}_ids": ids for part, ids in pair.items()} for pair in case["pairs"]])
    loss, logprobs = differentiate(trainer, batch)
    return {"loss": loss, "gradients": where(batch["completion_mask"][:, 1:], logprobs.grad)}


def orpo(case):
    def example(pair):
        prompt, row = pair["prompt"], {}
        for side in ("chosen", "rejected"):
            row[f"{side}_input_ids"] = prompt + pair[side]
            row[f"{side}_attention_mask"] = [1] * len(prompt + pair[side])
            row[f"{side}_labels"] = [-100] * len(prompt) + pair[side]
        return row

    config = ORPOConfig(beta=case["beta"], remove_unused_columns=False, **COMMON)
    trainer = build(ORPOTrainer, config, train_dataset=TEXT_PAIRS)
    batch = trainer.data_collator([example(pair) for pair in case["pairs"]])
    labels = trainer.concatenated_inputs(batch)["concatenated_labels"][:, 1:]
    loss, logits = differentiate(trainer, batch, "logits")
    # A logprob's slope with respect to its own token's logit is 1 − p.
    own = lambda values: values[:, :-1].gather(2, labels.clamp(min=0).unsqueeze(2)).squeeze(2)
    return {"loss": loss, "gradients": where(labels != -100, own(logits.grad) / (1 - own(logits.softmax(2))))}


def grpo(case):
    rollouts = case["rollouts"]
    column = lambda key: [rollout[key] for rollout in rollouts]
    played = {
        "prompt_ids": column("prompt"),
        "completion_ids": column("completion"),
        "env_mask": column("mask"),
        "logprobs": None,
    }
    prompts = [{"prompt": "a"} for _ in rollouts]
    trainer = build(
        GRPOTrainer,
        GRPOConfig(per_device_train_batch_size=len(rollouts), **case["config"], **COMMON),
        train_dataset=Dataset.from_list(prompts),
        rollout_func=lambda _prompts, _trainer: played,
        reward_funcs=lambda **_: column("reward"),
    )
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    batch = trainer._generate_and_score_completions(prompts)
    trained = (batch["completion_mask"] * batch["tool_mask"]).bool()
    for key, given in (("old_per_token_logps", "sampled"), ("ref_per_token_logps", "reference")):
        batch[key] = torch.zeros(trained.shape).masked_scatter(trained, torch.tensor(sum(column(given), [])))
    loss, logprobs = differentiate(trainer, batch)
    return {
        "loss": loss,
        "gradients": where(trained, logprobs.grad[:, -trained.shape[1] :]),
        "advantages": batch["advantages"].tolist(),
    }


with contextlib.redirect_stdout(sys.stderr):
    answer = {method.__name__: [method(case) for case in ask[method.__name__]] for method in (sft, dpo, orpo, grpo)}
json.dump(answer, sys.stdout)
