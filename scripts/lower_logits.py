"""Subtracts an amount from one float32 tensor of a safetensors file, in place.

Usage: lower_logits.py FILE TENSOR AMOUNT
"""

import json
import struct
import sys


def lower(path: str, tensor: str, amount: float) -> None:
    with open(path, "r+b") as file:
        (header_size,) = struct.unpack("<Q", file.read(8))
        start, end = json.loads(file.read(header_size))[tensor]["data_offsets"]
        layout = struct.Struct(f"<{(end - start) // 4}f")
        file.seek(8 + header_size + start)
        values = layout.unpack(file.read(layout.size))
        file.seek(8 + header_size + start)
        file.write(layout.pack(*(value - amount for value in values)))


if __name__ == "__main__":
    lower(sys.argv[1], sys.argv[2], float(sys.argv[3]))
