"""Reads the shape of the data packets in a capture of RoCE v2 over IPv4."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

# By sender, in the order in which they first spoke: opcode, IP length and the PSN's step.
Shape = list[list[tuple[int, int, int]]]

FIRST_RESPONSE, LAST_RESPONSE = 13, 18


def read_pcap(path: Path) -> Iterator[bytes]:
    data = path.read_bytes()
    at = 24
    while at < len(data):
        (length,) = struct.unpack_from("<I", data, at + 8)
        yield data[at + 16 : at + 16 + length]
        at += 16 + length


def write_pcap(path: Path, frames: Iterable[bytes]) -> None:
    header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    path.write_bytes(
        header + b"".join(struct.pack("<4I", 0, 0, len(f), len(f)) + f for f in frames)
    )


def is_roce(frame: bytes) -> bool:
    return frame[12:14] == b"\x08\x00" and frame[23] == 17 and frame[36:38] == (4791).to_bytes(2)


def shape_of(frames: Iterable[bytes]) -> Shape:
    """Requests and responses are kept apart, because their order between each other is open."""
    streams: dict[tuple[bytes, bool], list[tuple[int, int, int]]] = {}
    senders: list[bytes] = []
    for frame in filter(is_roce, frames):
        sender, opcode = frame[26:30], frame[42]
        if int.from_bytes(frame[47:50]) == 1:  # The connection manager's QP.
            continue
        senders += [sender] if sender not in senders else []
        stream = streams.setdefault((sender, FIRST_RESPONSE <= opcode <= LAST_RESPONSE), [])
        stream.append((opcode, int.from_bytes(frame[16:18]), int.from_bytes(frame[51:54])))
    ordered = [streams[sender, response] for sender in senders for response in (False, True)]
    return [
        [(opcode, length, (psn - stream[0][2]) % (1 << 24)) for opcode, length, psn in stream]
        for stream in ordered
    ]
