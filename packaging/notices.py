"""Prints the licence texts of the crates in the binary, which have to go wherever it goes."""

import json
import pathlib
import subprocess
import sys

PREFIXES = ("LICEN", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def cargo(*args: str) -> str:
    return subprocess.run(["cargo", *args, "--locked"], check=True, stdout=subprocess.PIPE, text=True).stdout


def main(target: str) -> None:
    tree = cargo("tree", "--target", target, "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()[1:]}
    metadata = json.loads(cargo("metadata", "--format-version", "1", "--filter-platform", target))

    crates_by_text: dict[str, list[str]] = {}
    for package in metadata["packages"]:
        crate = f"{package['name']} v{package['version']}"
        if crate not in linked:
            continue
        folder = pathlib.Path(package["manifest_path"]).parent
        files = [
            file for file in folder.iterdir() if file.is_file() and file.name.upper().startswith(PREFIXES)
        ]
        texts = [file.read_text(encoding="utf-8", errors="replace").strip() for file in sorted(files)]
        for text in texts or [f"Under {package['license']}; the crate holds no licence file."]:
            crates_by_text.setdefault(text, []).append(crate)

    for text, crates in crates_by_text.items():
        print("=" * 79, *crates, "=" * 79, "", text, "", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
