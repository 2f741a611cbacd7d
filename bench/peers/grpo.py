"""One step of TRL's GRPOTrainer for each line of JSON on standard input: grpo.py MODEL ADAPTER SCRATCH."""

import json
import sys
import time
from contextlib import redirect_stdout

from datasets import Dataset
from torch_model import best_micro_batch, faster_precision, load_trainable
from transformers import AutoTokenizer, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

model_folder, adapter_folder, scratch = sys.argv[1:]
precision = faster_precision(rows=256, backward=True)
tokenizer = AutoTokenizer.from_pretrained(model_folder)


class Stopwatch(TrainerCallback):
    def on_step_begin(self, *_, **__):
        self.start = time.perf_counter()

    def on_step_end(self, *_, **__):
        self.seconds = time.perf_counter() - self.start


def checksum_of(ids):
    return sum(tokenizer.decode(ids).encode())


def prompt_ids(messages):
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)


def after_reply(page):
    """What the template writes from the end of a reply, through the tool's answer, to the start of the next."""
    messages = [{"role": "assistant", "content": "REPLY"}, {"role": "user", "content": page}]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return tokenizer.encode(text.split("REPLY")[1], add_special_tokens=False)


def take_step(system, questions, pages, groupSize, turns, replyTokens, learningRate):
    rollouts = []

    def roll_out(prompts, trainer):
        """As TRL's own tool loop does, but without parsing: each turn generates from all the ids so far."""
        starts = [prompt_ids(prompt) for prompt in prompts]
        completions, masks = [[] for _ in starts], [[] for _ in starts]
        for turn in range(turns):
            replies, *_ = trainer._generate_single_turn([a + b for a, b in zip(starts, completions)], None, 1)
            for completion, mask, reply in zip(completions, masks, replies):
                answer = after_reply(pages[checksum_of(reply) % len(pages)]) if turn + 1 < turns else []
                completion += reply + answer
                mask += [1] * len(reply) + [0] * len(answer)
        for start, completion, mask, reply in zip(starts, completions, masks, replies):
            positions = [len(start) + at for at, sampled in enumerate(mask) if sampled]
            rollouts.append({"tokens": start + completion, "positions": positions, "reward": checksum_of(reply) % 1009 / 1009})
        return {"prompt_ids": starts, "completion_ids": completions, "logprobs": None, "env_mask": masks}

    def arbitrary(**_):
        return [rollout["reward"] for rollout in rollouts]

    prompts = [[{"role": "system", "content": system}, {"role": "user", "content": text}] for text in questions]
    model = load_trainable(model_folder, adapter_folder, precision)
    count = len(questions) * groupSize
    length = len(prompt_ids(prompts[0])) + turns * replyTokens + (turns - 1) * len(after_reply(pages[0]))
    micro_batch = best_micro_batch(model, count, length)
    config = GRPOConfig(
        output_dir=f"{scratch}/trl",
        use_cpu=True,
        bf16=False,  # That is autocast. The weights themselves are in the chosen precision.
        gradient_checkpointing=False,
        max_steps=1,
        num_generations=groupSize,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=count // micro_batch,
        generation_kwargs={"min_new_tokens": replyTokens, "max_new_tokens": replyTokens},
        learning_rate=learningRate,
        optim="adamw_torch_fused",
        loss_type="dapo",
        beta=0.0,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    stopwatch = Stopwatch()
    trainer = GRPOTrainer(
        model,
        reward_funcs=arbitrary,
        args=config,
        train_dataset=Dataset.from_dict({"prompt": prompts}),
        processing_class=tokenizer,
        rollout_func=roll_out,
        callbacks=[stopwatch],
    )
    with redirect_stdout(sys.stderr):
        trainer.train()
    outcome = {"seconds": stopwatch.seconds, "gradNorm": trainer.state.log_history[0]["grad_norm"], "rollouts": rollouts}
    return {"precision": precision, "microBatch": micro_batch, **outcome}


for line in sys.stdin:
    print(json.dumps(take_step(**json.loads(line))), flush=True)
