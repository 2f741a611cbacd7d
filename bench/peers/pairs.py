"""pairs.py FILE OUT: the four sets as JSON Lines and DatasetDict folders, streamed.

It writes Arrow with pyarrow, since importing `datasets` and going through it would be slower.
"""

import hashlib
import json
import os
import sys

import pyarrow as pa

SETS = [
    ("planner", "independent", "is_planner_correct"),
    ("planner", "collaborative", "is_fixed_correct"),
    ("validator", "collaborative", "is_fixed_correct"),
    ("fixer", "shared", "is_fixed_correct"),
]
COLUMNS = ["prompt", "chosen", "rejected", "db_path", "question", "db_id"]
SCHEMA = pa.schema([(name, pa.string()) for name in COLUMNS])
DATA_FILE = "data-00000-of-00001.arrow"
BATCH_ROWS = 500
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def save(value, *path):
    with open(os.path.join(*path), "w") as file:
        json.dump(value, file)


class Split:
    def __init__(self, folder):
        os.makedirs(folder)
        save({"features": {name: {"dtype": "string", "_type": "Value"} for name in COLUMNS}}, folder, "dataset_info.json")
        state = dict.fromkeys(["_format_columns", "_format_type", "_split"])
        state.update(_data_files=[{"filename": DATA_FILE}], _fingerprint=os.urandom(8).hex())
        save({**state, "_format_kwargs": {}, "_output_all_columns": False}, folder, "state.json")
        self.writer = pa.ipc.new_stream(os.path.join(folder, DATA_FILE), SCHEMA)
        self.rows = []

    def add(self, row):
        self.rows.append(row)
        if len(self.rows) == BATCH_ROWS:
            self.flush()

    def flush(self):
        self.writer.write_batch(pa.RecordBatch.from_pylist(self.rows, SCHEMA))
        self.rows = []


def pairs(trajectories, stage, label):
    prompt, output = f"{stage}_prompt", f"{stage}_output"
    groups = {}
    for trajectory in trajectories:
        if trajectory.get(prompt) is not None:
            groups.setdefault(trajectory[prompt] if stage == "planner" else None, []).append(trajectory)
    for group in groups.values():
        losers = [trajectory for trajectory in group if not trajectory.get(label)][:2]
        for winner in [trajectory for trajectory in group if trajectory.get(label)][:2]:
            for loser in losers:
                chosen, rejected = winner.get(output), loser.get(output)
                if chosen and rejected and chosen.strip() != rejected.strip():
                    yield winner[prompt], chosen, rejected, winner[prompt] != loser[prompt]


def is_test(question):
    return int.from_bytes(hashlib.sha256(f"42:{question}".encode()).digest()[:6], "big") / 2**48 < 0.05


def main(path, out):
    outputs = []
    for stage, kind, label in SETS:
        folder = os.path.join(out, f"hf_{stage}_{kind}")
        splits = [Split(os.path.join(folder, name)) for name in ("train_dpo", "test_dpo")]
        save({"splits": ["train_dpo", "test_dpo"]}, folder, "dataset_dict.json")
        lines = open(os.path.join(out, f"{stage}_pairs_{kind}.jsonl"), "w", buffering=1 << 20)
        outputs.append((stage, label, lines, splits))

    questions = trajectories = mixed = rows = borrowed = 0
    with open(path, "rb", buffering=1 << 20) as file:
        for line in file:
            item = json.loads(line)
            questions += 1
            trajectories += len(item["trajectories"])
            mixed += len({bool(one.get("is_fixed_correct")) for one in item["trajectories"]}) == 2
            about = {"db_path": item.get("db_path"), "question": item["question"], "db_id": item.get("db_id")}
            side = is_test(item["question"])
            for stage, label, lines, splits in outputs:
                for prompt, chosen, rejected, borrows in pairs(item["trajectories"], stage, label):
                    row = {"prompt": prompt, "chosen": chosen, "rejected": rejected, **about}
                    lines.write(encode(row) + "\n")
                    splits[side].add(row)
                    rows += 1
                    borrowed += borrows

    for _, _, lines, splits in outputs:
        lines.close()
        for split in splits:
            split.flush()
            split.writer.close()
    print(f"{questions} questions, {trajectories} trajectories, {mixed} mixed, {rows} pairs, {borrowed} borrowed")
    print(open("/proc/self/status").read())


main(*sys.argv[1:])
