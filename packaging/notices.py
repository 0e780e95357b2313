"""Prints the licences of what a binary has in it.

usage: notices.py PACKAGE TARGET [LICENCE_FILE...]
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LICENCE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)", re.IGNORECASE)
# By crate: the C library that it compiles in, and where its licence lies in the crate.
C_LIBRARIES = {
    "openssl-src": ("OpenSSL", "openssl/LICENSE.txt"),
    "rdkafka-sys": ("librdkafka", "librdkafka/LICENSES.txt"),
    "zstd-sys": ("Zstandard", "zstd/LICENSE"),
    "libz-sys": ("zlib", "src/zlib/LICENSE"),
}
HEAD = """This program contains the works below. Each licence follows the works that it covers.

It also contains SQLite, which is in the public domain, and Rust's standard library, which is under
the MIT licence or the Apache License 2.0."""


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def licences(package: str, target: str) -> dict[str, set[str]]:
    """By text, the works under it."""
    options = ["--edges=normal,no-proc-macro", "--prefix=none", f"--target={target}"]
    options.append(f"--package={package}")
    linked = {tuple(line.split()[:2]) for line in cargo("tree", *options).splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={target}"))
    works: dict[str, set[str]] = defaultdict(set)
    for crate in metadata["packages"]:
        name, version, folder = crate["name"], crate["version"], Path(crate["manifest_path"]).parent
        if name in C_LIBRARIES:
            library, file = C_LIBRARIES[name]
            works[read(folder / file)].add(library)
        if crate["source"] and (name, f"v{version}") in linked:
            files = [it for it in folder.iterdir() if LICENCE_FILE.match(it.name) and it.is_file()]
            authors = ", ".join(crate["authors"]) or "its authors"
            unstated = f"By {authors}, under {crate['license']}. See {crate['repository']}."
            for text in [read(it) for it in files] or [unstated]:
                works[text].add(f"{name} {version}")
    return works


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8").strip("\n")


def main(package: str, target: str, *others: str) -> None:
    works = licences(package, target)
    for path in map(Path, others):
        works[read(path)].add(path.parent.name)
    print(HEAD)
    for names, text in sorted((sorted(names), text) for text, names in works.items()):
        print("", "=" * 80, *names, "-" * 80, text, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
