"""Times bm25s on a JSON file of {"documents": [...], "queries": [...]}, and prints its best figures as JSON.

It tries each back end and thread count. Tokenising is timed; compiling numba's kernels is not.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import bm25s
import Stemmer

STEMMER = Stemmer.Stemmer("porter")
TOP = 10


def fastest(work: Callable[[], object], runs: int) -> float:
    """Returns the seconds that the quickest of some runs takes."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def tokenize(texts: list[str]) -> Any:
    return bm25s.tokenize(texts, stopwords="en", stemmer=STEMMER, show_progress=False)


def index(retriever: Any, documents: list[str]) -> None:
    retriever.index(tokenize(documents), show_progress=False)


def retrieve(retriever: Any, queries: list[str], threads: int) -> None:
    retriever.retrieve(tokenize(queries), k=TOP, n_threads=threads, show_progress=False)


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        task = json.load(file)
    documents, queries = task["documents"], task["queries"]
    figures = {}
    for backend in ("numpy", "numba"):
        retriever = bm25s.BM25(method="lucene", k1=1.2, b=0.75, backend=backend)
        index(retriever, documents[:100])
        indexing = fastest(partial(index, retriever, documents), 2)
        # To bm25s, 0 threads means no pool at all.
        searching = min(
            fastest(partial(retrieve, retriever, queries, threads), 5) for threads in (0, len(os.sched_getaffinity(0)))
        )
        figures[backend] = {"documents": len(documents) / indexing, "queries": len(queries) / searching}
    json.dump(figures, sys.stdout)


if __name__ == "__main__":
    main()
