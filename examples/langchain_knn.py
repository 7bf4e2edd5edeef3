"""A LangChain retriever that ranks by sparse weights and dense vectors at once, on Elasticsearch 8 or later.

    pip install 'elasticsearch>=8,<9' langchain-elasticsearch fastembed
    spladecar enable notes --from text
    spladecar serve &
    python examples/langchain_knn.py http://127.0.0.1:9280 notes

LangChain makes the dense vectors, and the sidecar the sparse ones.
"""

import sys
from typing import Any

from elasticsearch import Elasticsearch
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from langchain_core.embeddings import Embeddings
from langchain_elasticsearch import ElasticsearchRetriever, ElasticsearchStore

NOTES = [
    "Cardiac arrest: chest compressions keep blood moving until a pulse returns.",
    "Sourdough: a starter of flour and water makes the loaf rise slowly.",
    "Automobile care: change the engine oil and check the tyres every season.",
]
DENSE_MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384


class MiniLM(Embeddings):
    """A small dense model that runs without PyTorch. Any LangChain Embeddings can take its place."""

    def __init__(self) -> None:
        TextEmbedding.add_custom_model(
            DENSE_MODEL, pooling=PoolingType.MEAN, normalization=True, sources=ModelSource(hf=DENSE_MODEL), dim=DIMENSIONS
        )
        self.model = TextEmbedding(DENSE_MODEL)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [vector.tolist() for vector in self.model.embed(texts)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def main(url: str, index: str) -> None:
    client = Elasticsearch(url)
    dense = MiniLM()
    client.indices.put_mapping(index=index, properties={"vector": {"type": "dense_vector", "dims": DIMENSIONS}})
    ElasticsearchStore(index, embedding=dense, es_connection=client).add_texts(NOTES)

    def search(text: str) -> dict[str, Any]:
        # The engine adds the two scores. A cosine score is at most 1, and so is the hybrid's with these weights.
        return {
            "query": {"splade": {"query": text, "keyword_weight": 0.3, "sparse_weight": 0.7}},
            "knn": {"field": "vector", "query_vector": dense.embed_query(text), "k": 10, "num_candidates": 50},
            "_source": {"excludes": ["vector"]},
        }

    retriever = ElasticsearchRetriever(es_client=client, index_name=index, body_func=search, content_field="text")
    for document in retriever.invoke("heart attack"):
        print(f"{document.metadata['_score']:.2f} {document.page_content}")


if __name__ == "__main__":
    main(*sys.argv[1:])
