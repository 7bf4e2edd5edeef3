"""Index and search by meaning with the official Elasticsearch client, pointed at spladecar.

    pip install 'elasticsearch>=8,<9'
    spladecar enable articles --from title,body
    spladecar serve &
    python examples/python_client.py http://127.0.0.1:9280 articles
"""

import sys
from typing import Any

from elasticsearch import Elasticsearch, helpers

ARTICLES = [
    {"title": "Cardiac arrest", "body": "Chest compressions keep blood moving until a pulse returns.", "year": 2021},
    {"title": "Sourdough", "body": "A starter of flour and water makes the loaf rise slowly.", "year": 2019},
    {"title": "Automobile care", "body": "Change the engine oil and check the tyres every season.", "year": 2023},
]


def show(label: str, reply: Any) -> None:
    print(f"{label}: {[hit['_source']['title'] for hit in reply['hits']['hits']]}")


def main(url: str, index: str) -> None:
    client = Elasticsearch(url)
    # The application's writes do not change. The sidecar adds the weights on the way.
    actions = ({"_index": index, "_id": number, "_source": article} for number, article in enumerate(ARTICLES))
    helpers.bulk(client, actions, refresh=True)

    text = "heart attack"
    show("keywords", client.search(index=index, size=1, query={"multi_match": {"query": text, "fields": ["title", "body"]}}))
    show("meaning", client.search(index=index, size=1, query={"match": {"splade": text}}))

    hybrid = {"splade": {"query": "car maintenance", "mode": "hybrid"}}
    recent = {"range": {"year": {"gte": 2020}}}
    show("hybrid, filtered", client.search(index=index, size=1, query={"bool": {"must": hybrid, "filter": recent}}))


if __name__ == "__main__":
    main(*sys.argv[1:])
