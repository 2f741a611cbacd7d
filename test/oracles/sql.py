"""Runs queries on Python's sqlite3, and says which pairs of them match by Spider's rules and by BIRD's."""

import json
import sqlite3
import sys
from collections import Counter
from itertools import permutations
from pathlib import Path


def connect(database):
    if "path" in database:
        db = sqlite3.connect(Path(database["path"]).as_uri() + "?immutable=1", uri=True)
    else:
        db = sqlite3.connect(":memory:")
        db.executescript(database["script"])
    db.text_factory = lambda raw: raw.decode(errors="replace")
    return db


def spider_match(gold, rows):
    if len(rows) != len(gold) or len(rows[0]) != len(gold[0]):
        return False
    orders = permutations(range(len(gold[0])))
    return any(Counter(tuple(row[i] for i in order) for row in rows) == Counter(gold) for order in orders)


def judge(case):
    db = connect(case["database"])
    results = [db.execute(sql).fetchall() for sql in case["queries"]]
    pairs = [(results[gold], results[other]) for gold, other in case["pairs"]]
    return {"results": results, "matches": [[spider_match(a, b), set(a) == set(b)] for a, b in pairs]}


json.dump([judge(case) for case in json.load(sys.stdin)], sys.stdout)
