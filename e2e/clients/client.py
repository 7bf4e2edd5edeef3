"""Writes and reads through the sidecar with an engine's official Python client, and prints the best hit's source.

Usage: client.py opensearch|elasticsearch URL INDEX QUERY TEXT TEXT TEXT
"""

import importlib
import json
import sys


def main(product: str, url: str, index: str, query: str, texts: list[str]) -> None:
    package = {"opensearch": "opensearchpy", "elasticsearch": "elasticsearch"}[product]
    helpers = importlib.import_module(f"{package}.helpers")
    connect = getattr(importlib.import_module(package), {"opensearch": "OpenSearch", "elasticsearch": "Elasticsearch"}[product])
    # After sniffing, a client talks to the addresses that it was told, which must be the sidecar's.
    client = connect(url, http_compress=True, sniff_on_start=True)

    client.index(index=index, id="a/1", body={"text": "to be replaced"})
    client.update(index=index, id="a/1", body={"doc": {"text": texts[0]}})
    helpers.bulk(client, ({"text": text} for text in texts[1:]), index=index)
    client.indices.refresh(index=index)

    sources = [hit["_source"] for hit in helpers.scan(client, index=index)]
    sources.append(client.get(index=index, id="a/1")["_source"])
    assert len(sources) == len(texts) + 1 and all(list(source) == ["text"] for source in sources), sources
    print(json.dumps(client.search(index=index, body={"query": {"match": {"splade": query}}})["hits"]["hits"][0]["_source"]))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4], sys.argv[5:])
