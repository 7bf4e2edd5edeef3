"""Times sentence-transformers' SparseEncoder on each of its CPU back ends, and prints a JSON line for each.

Usage: encoder_speed.py MODEL WORKLOAD EXPORTS

WORKLOAD is a JSON file, {"documents": {"name": [text, ...]}, "queries": [text, ...]}, and EXPORTS a folder that keeps
the converted models between runs. Converting and loading are not timed. Tokenizing is.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# ONNX Runtime, OpenVINO and NNCF would otherwise report usage to their makers.
os.environ.update(ORT_DISABLE_TELEMETRY="1", NNCF_CI="1", CI="true")

import nncf
import openvino
from sentence_transformers import SparseEncoder, export_dynamic_quantized_onnx_model

BATCH_SIZES = (1, 4, 32)
WINDOW = 512
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split()


def convert(model: Path, folder: Path, sample: list[str]) -> None:
    """Writes the ONNX and OpenVINO forms, each in float32 and in int8, unless an earlier run did."""
    done = folder / "done"
    if done.exists():
        return
    exported = SparseEncoder(str(model), backend="onnx", device="cpu")
    exported.save_pretrained(str(folder))
    instructions = "avx512_vnni" if "avx512_vnni" in CPU_FLAGS else "avx2" if "avx2" in CPU_FLAGS else "arm64"
    export_dynamic_quantized_onnx_model(exported, instructions, str(folder), file_suffix="int8")

    full = openvino.convert_model(folder / "onnx" / "model.onnx")
    openvino.save_model(full, folder / "openvino" / "openvino_model.xml", compress_to_fp16=False)

    def feed(text: str) -> dict[str, Any]:
        tokens = exported.tokenizer(text, truncation=True, max_length=WINDOW, return_tensors="np")
        return {port.any_name: tokens[port.any_name] for port in full.inputs}

    small = nncf.quantize(full, nncf.Dataset(sample, feed), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(sample))
    openvino.save_model(small, folder / "openvino" / "openvino_model_int8.xml", compress_to_fp16=False)
    done.touch()


def back_ends(model: Path, folder: Path) -> dict[str, tuple[Path, str, dict[str, str]]]:
    ways = {
        "torch": (model, "torch", {"dtype": "float32"}),
        "onnx": (folder, "onnx", {"file_name": "onnx/model.onnx"}),
        "onnx-int8": (folder, "onnx", {"file_name": "onnx/model_int8.onnx"}),
        "openvino": (folder, "openvino", {"file_name": "openvino/openvino_model.xml"}),
        "openvino-int8": (folder, "openvino", {"file_name": "openvino/openvino_model_int8.xml"}),
    }
    if "avx512_bf16" in CPU_FLAGS or "bf16" in CPU_FLAGS:  # emulated, it would take hours and never win
        ways["torch-bf16"] = (model, "torch", {"dtype": "bfloat16"})
    return ways


def rate(encode: Callable[..., Any], texts: list[str], batch_size: int) -> float:
    began = time.perf_counter()
    encode(texts, batch_size=batch_size, show_progress_bar=False)
    return len(texts) / (time.perf_counter() - began)


def best_rate(encode: Callable[..., Any], texts: list[str]) -> float:
    """Finds the best batch size on a third of the texts, and then times them all."""
    trial = texts[: len(texts) // 3]
    return rate(encode, texts, max(BATCH_SIZES, key=lambda size: rate(encode, trial, size)))


def main(model: Path, workload: Path, exports: Path) -> None:
    work = json.loads(workload.read_text())
    results, sys.stdout = sys.stdout, sys.stderr  # the converters print as they go
    convert(model, exports, [text for texts in work["documents"].values() for text in texts[:32]])
    for name, (path, backend, options) in back_ends(model, exports).items():
        encoder = SparseEncoder(str(path), backend=backend, device="cpu", model_kwargs=options)
        encoder.max_seq_length = WINDOW
        rate(encoder.encode, work["queries"][:8], 1)
        line = {
            "backend": name,
            "texts_per_second": {kind: best_rate(encoder.encode, texts) for kind, texts in work["documents"].items()},
            "query_ms": statistics.median(1000 / rate(encoder.encode, [query], 1) for query in work["queries"]),
        }
        print(json.dumps(line), file=results, flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
