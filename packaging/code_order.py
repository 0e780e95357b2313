"""Prints a linker script that puts side by side the functions that a binary was seen to run.

usage: code_order.py BINARY QEMU_LOG...
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path


def names_by_function(binary: str) -> dict[str, list[str]]:
    """Equal functions are merged, and any of their names may be that of the section."""
    command = ["readelf", "--wide", "--syms", binary]
    symbols = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    at_address: dict[str, list[str]] = defaultdict(list)
    for address, name in re.findall(r": (\w+) +\w+ FUNC .* (\S+)$", symbols, re.MULTILINE):
        at_address[address].append(name)
    return {name: names for names in at_address.values() for name in names}


def main(binary: str, *logs: str) -> None:
    all_names = names_by_function(binary)
    seen = dict.fromkeys(
        name for log in logs for name in re.findall(r"^IN: (\S+)$", Path(log).read_text(), re.M)
    )
    if not seen:
        sys.exit("error: the logs name no function")
    print("SECTIONS { .text.used : {")
    for function in seen:
        names = all_names.get(function, [function])
        print("*(", *(f'".text.{it}" ".text.unlikely.{it}"' for it in names), ")")
    print("} } INSERT BEFORE .text;")


if __name__ == "__main__":
    main(*sys.argv[1:])
