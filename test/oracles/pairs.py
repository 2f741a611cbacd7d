"""Writes seeded random rollouts files, and says which rows each should give by the pair builder's four rules."""

import itertools
import json
import random
import sys
from pathlib import Path

SETS = {
    "planner_pairs_independent": ("planner", "is_planner_correct", True),
    "planner_pairs_collaborative": ("planner", "is_fixed_correct", True),
    "validator_pairs_collaborative": ("validator", "is_fixed_correct", False),
    "fixer_pairs_shared": ("fixer", "is_fixed_correct", False),
}
SPACES = ["", "", " ", "\n", "\t\r\n", "\x1c", "\x85", "\xa0", "\u2003", "\u2028", "\u3000", "\ufeff", "\u200b"]
TEXTS = ["", "SELECT 1", "SELECT 2", 'a "b" \\ c', "\\\\", "é", "è", "表😀", "a/b\x00\x7f", "\\u00e9"]
MISSING = object()


def expected(questions):
    sets = {name: [] for name in SETS}
    for question, (name, (stage, label, by_prompt)) in itertools.product(questions, SETS.items()):
        usable = [t for t in question["trajectories"] if t.get(stage + "_prompt") is not None]
        prompts = list(dict.fromkeys(t[stage + "_prompt"] for t in usable))
        groups = [[t for t in usable if t[stage + "_prompt"] == p] for p in prompts] if by_prompt else [usable]
        for group in groups:
            winners = [t for t in group if t.get(label, False)]
            losers = [t for t in group if not t.get(label, False)]
            for winner, loser in itertools.product(winners[:2], losers[:2]):
                sides = [winner.get(stage + "_output"), loser.get(stage + "_output")]
                if not all(sides) or sides[0].strip() == sides[1].strip():
                    continue
                row = dict(zip(("prompt", "chosen", "rejected"), (winner[stage + "_prompt"], *sides)))
                row |= {key: question.get(key) for key in ("db_path", "question", "db_id")}
                sets[name].append({"row": row, "borrowed": loser[stage + "_prompt"] != row["prompt"]})
    return sets


def random_question(rng, number):
    def text():
        return rng.choice(SPACES) + rng.choice(TEXTS) + rng.choice(SPACES)

    def shuffled(fields):
        present = [item for item in fields.items() if item[1] is not MISSING]
        return dict(rng.sample(present, len(present)))

    opening = "".join(text() for _ in range(rng.choice([0, 3, 300])))
    prompts = [opening + text(), opening + text()]
    trajectories = []
    for _ in range(rng.randrange(9)):
        fields = {"notes": rng.choice([MISSING, [1.5e-7, {"planner_prompt": None}, []], float("nan"), text()])}
        for stage in ("planner", "validator", "fixer"):
            fields[stage + "_prompt"] = rng.choices([*prompts, "", None, MISSING], [8, 3, 1, 1, 1])[0]
            fields[stage + "_output"] = rng.choices([text(), None, MISSING], [12, 1, 1])[0]
        for label in ("is_planner_correct", "is_fixed_correct"):
            fields[label] = rng.choice([True, True, True, 1, False, False, 0, None, MISSING])
        trajectories.append(shuffled(fields))
    about = {"db_id": rng.choice(["db", None]), "db_path": rng.choice(["C:\\db.sqlite", MISSING])}
    return shuffled({"question": f"{text()}{number % 110}?", **about, "trajectories": trajectories})


def spelled(rng, value):
    """JSON in which equal strings are not always spelled alike."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spelled(rng, key)}: {spelled(rng, item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(spelled(rng, item) for item in value) + "]"
    written = json.dumps(value, ensure_ascii=rng.random() < 0.3)
    return written.replace("/", "\\/").replace("_", "\\u005F") if rng.random() < 0.1 else written


job = json.load(sys.stdin)
answers = []
for seed in job["seeds"]:
    rng = random.Random(seed)
    questions = [random_question(rng, number) for number in range(120)]
    path = Path(job["folder"], f"{seed}.jsonl")
    path.write_bytes("".join(spelled(rng, question) + "\n" for question in questions).encode())
    outcomes = [{bool(t.get("is_fixed_correct")) for t in question["trajectories"]} for question in questions]
    counts = {
        "questions": len(questions),
        "trajectories": sum(len(question["trajectories"]) for question in questions),
        "mixed": outcomes.count({True, False}),
    }
    answers.append({"file": str(path), "counts": counts, "sets": expected(questions)})
json.dump(answers, sys.stdout)
