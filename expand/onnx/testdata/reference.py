"""Saves a checkpoint in one of sentence-transformers' layouts, and prints the vectors that it then gives.

Reads one JSON case a line from stdin (see Case), and answers each with one JSON line.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SparseEncoder
from sentence_transformers.models import Router
from sentence_transformers.sparse_encoder.models import MLMTransformer, SparseStaticEmbedding, SpladePooling
from transformers import AutoModelForMaskedLM, AutoTokenizer


@dataclass
class Case:
    source: str
    folder: str
    texts: list[str]
    layout: str  # "bare" (the source as it is), "flat" or "router"
    activation: str = "relu"
    dtype: str = "float32"
    pickle: str = ""  # "zip" or "legacy" writes pytorch_model.bin in that format
    untied: bool = False
    shift: float = 0  # taken off every logit, to make a plain model sparse


def backbone(case: Case) -> Any:
    model = AutoModelForMaskedLM.from_pretrained(case.source)
    decoder = model.get_output_embeddings()
    decoder.bias.data -= case.shift
    if case.untied:
        model.config.tie_word_embeddings = False
        decoder.weight = torch.nn.Parameter(decoder.weight + 0.01 * torch.randn_like(decoder.weight))
        decoder.bias = torch.nn.Parameter(decoder.bias.clone())
    return model.to(getattr(torch, case.dtype))


def save(case: Case) -> None:
    torch.manual_seed(0)
    document = [MLMTransformer(case.source), SpladePooling("max", case.activation)]
    modules = document
    if case.layout == "router":
        tokenizer = AutoTokenizer.from_pretrained(case.source)
        table = SparseStaticEmbedding(tokenizer, weight=10 * torch.rand(len(tokenizer)), frozen=True)
        modules = [Router.for_query_document(query_modules=[table], document_modules=document)]
    SparseEncoder(modules=modules, device="cpu").save_pretrained(case.folder, create_model_card=False)

    weights = next(path for path in Path(case.folder).rglob("model.safetensors") if "query" not in path.parent.name)
    weights.unlink()
    model = backbone(case)
    if case.pickle:
        model.config.save_pretrained(weights.parent)
        # Checkpoints converted from TensorFlow hold their matrices transposed, with strides to match.
        state = {name: t.T.contiguous().T if name.endswith("dense.weight") else t for name, t in model.state_dict().items()}
        torch.save(state, weights.with_name("pytorch_model.bin"))
    else:
        model.save_pretrained(weights.parent)


def by_id(vectors: Any) -> list[dict[int, float]]:
    rows = (row.coalesce() for row in vectors)
    return [dict(zip(row.indices()[0].tolist(), row.values().tolist())) for row in rows]


def answer(case: Case) -> dict[str, Any]:
    if case.layout != "bare":
        save(case)
    model = SparseEncoder(case.folder, device="cpu", model_kwargs={"dtype": "float32"})
    model.max_seq_length = 512
    if case.pickle == "legacy":  # only now, since transformers no longer reads the format
        path = Path(case.folder) / "pytorch_model.bin"
        torch.save(torch.load(path), path.with_suffix(".old"), _use_new_zipfile_serialization=False)
        path.with_suffix(".old").replace(path)
    return {
        "documents": by_id(model.encode_document(case.texts, batch_size=1)),
        "queries": by_id(model.encode_query(case.texts, batch_size=1)) if case.layout == "router" else None,
    }


if __name__ == "__main__":
    torch.set_num_threads(1)  # more threads crawl while other tests keep the cores busy
    for line in sys.stdin:
        print(json.dumps(answer(Case(**json.loads(line)))), flush=True)
