"""Loads a BEIR collection through the sidecar with OpenSearch's Python client, and prints each mode's nDCG@10.

Usage: scifact.py URL INDEX FOLDER
"""

import csv
import gzip
import json
import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opensearchpy import OpenSearch, helpers

MODES: dict[str, Callable[[str], dict[str, Any]]] = {
    "sparse": lambda text: {"match": {"splade": text}},
    "keyword": lambda text: {"splade": {"query": text, "mode": "keyword"}},
    "hybrid": lambda text: {"splade": {"query": text, "mode": "hybrid"}},
}


def records(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def judgments(path: Path) -> dict[str, dict[str, int]]:
    grades: dict[str, dict[str, int]] = defaultdict(dict)
    with path.open(encoding="utf-8") as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            grades[row["query-id"]][row["corpus-id"]] = int(row["score"])
    return grades


def dcg(gains: list[int]) -> float:
    return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains[:10]))


def ndcg(client: OpenSearch, index: str, query: dict[str, Any], grades: dict[str, int]) -> float:
    hits = client.search(index=index, body={"query": query, "size": 10, "_source": False})["hits"]["hits"]
    return dcg([grades.get(hit["_id"], 0) for hit in hits]) / dcg(sorted(grades.values(), reverse=True))


def main(url: str, index: str, folder: Path) -> None:
    client = OpenSearch(url, timeout=180)
    helpers.bulk(client, records(folder / "corpus.jsonl.gz"), index=index)
    client.indices.refresh(index=index)
    queries, grades = records(folder / "queries.jsonl.gz"), judgments(folder / "qrels" / "test.tsv")
    scores = {
        mode: statistics.mean(ndcg(client, index, clause(q["text"]), grades[q["_id"]]) for q in queries)
        for mode, clause in MODES.items()
    }
    print(json.dumps({"queries": len(queries), **scores}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
