"""Fills a target's corpus from the demo and the tests' fixtures: seeds.py TARGET."""

import gzip
import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar, cast

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests/fixtures"

# A longer input slows the fuzzer more than it teaches it.
LONGEST_BYTES = 16_000

TYPED = {
    "dates_and_units": [
        "2026-03-01 14:30",
        "2026-03-01T14:30:00-05:00[America/New_York]",
        "March 1, 2026",
        "last month",
        "@1772323200",
        "now-7days",
        "1h30m",
        "P1Y2M3DT4H",
        "1.5GiB",
        "a100_1c.3g.20gb+me",
        "rates:\n- {type: [h100, A100/3g], qos: low, from: 2026-07-01, per: billing, price: 4.50}",
        "A100/3g=1.50",
        "a100=64",
        "12_[3-9%2]",
        "12+1",
    ],
    "negotiation": [
        "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4,*/*;q=0.1",
        'gzip;q="1.0", identity;q=0.5\n*',
    ],
}


def files(*folders: Path) -> list[Path]:
    return sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())


def content(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def text_of(path: Path) -> bytes:
    """A capture's separator becomes `|`."""
    manifest = next(path.parent.glob("capture.json*"), None)
    separator = json.loads(content(manifest))["separator"] if manifest else "|"
    return content(path).replace(separator.encode(), b"|")


def some(items: T, start: int, count: int) -> T:
    """Of a list; anything else stays whole."""
    if isinstance(items, list) and items:
        return cast(T, (items * 2)[start % len(items) :][: min(count, len(items))])
    return items


def excerpt(text: bytes, start: int, lines: int) -> bytes:
    """Some records of a file of lines or a JSON reply, and the whole of any other."""
    if text.startswith(b"{") and len(text) > 4_000 and b"}\n{" not in text:
        cut = {key: some(value, start, lines) for key, value in json.loads(text).items()}
        return json.dumps(cut, separators=(",", ":")).encode()
    records = text.splitlines(keepends=True)
    if len(text) < 100 * len(records) or text.lstrip().startswith((b"<", b"{")):
        return text
    return b"".join(some(records, start, lines))


def answers(*folders: Path) -> Iterator[bytes]:
    for text in map(text_of, files(*folders)):
        yield text[:LONGEST_BYTES]
        yield from (excerpt(text, start, 2)[:LONGEST_BYTES] for start in range(0, 80, 2))


def captures() -> Iterator[bytes]:
    for manifest in [ROOT / "demo/capture.json", *FIXTURES.rglob("capture.json*")]:
        paths = [manifest, *manifest.parent.glob("*.txt*")]
        texts = {path.name.removesuffix(".gz").encode(): text_of(path) for path in paths}
        for start in range(0, 80, 8):
            yield b"\0".join(name + b"\0" + excerpt(text, start, 8) for name, text in texts.items())


def seeds(target: str) -> Iterator[bytes]:
    match target:
        case "capture":
            yield from captures()
        case "accounting_file":
            for text in answers(FIXTURES):
                yield from (text, gzip.compress(text, mtime=0))
        case "followed_log":
            yield from (b"# header\none\n\0one\ntwo\nthr\0three\n", gzip.compress(b"one\ntwo\n", mtime=0))
        case "state_file":
            yield from (content(path) for path in FIXTURES.rglob("state*.json*"))
        case _:
            yield from (text.encode() for text in TYPED[target])


if __name__ == "__main__":
    corpus = ROOT / "fuzz/corpus" / sys.argv[1]
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in seeds(sys.argv[1]):
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
