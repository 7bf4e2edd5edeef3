"""Prints pytrec_eval's mean metrics for each run file in a folder: trec_eval.py QRELS.tsv FOLDER."""

import json
import sys
from pathlib import Path

import pytrec_eval

MEASURES = {"ndcg@10": "ndcg_cut_10", "mrr": "recip_rank", "recall@100": "recall_100", "map": "map"}


def main() -> None:
    qrels: dict[str, dict[str, int]] = {}
    for row in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()[1:]:
        query, document, grade = row.split("\t")
        qrels.setdefault(query, {})[document] = int(grade)
    evaluator = pytrec_eval.RelevanceEvaluator(qrels, set(MEASURES.values()))
    means = {}
    for path in Path(sys.argv[2]).glob("*.run"):
        with path.open(encoding="utf-8") as run:
            by_query = evaluator.evaluate(pytrec_eval.parse_run(run)).values()
        # A query with no hits counts as 0, as with trec_eval -c.
        means[path.stem] = {ours: sum(q[theirs] for q in by_query) / len(qrels) for ours, theirs in MEASURES.items()}
    print(json.dumps(means))


if __name__ == "__main__":
    main()
