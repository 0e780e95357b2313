"""Reports, and meters whose totals a test sets."""

import subprocess

from harness.agent import exact_json
from harness.bus import Bus

DAY_MS = 86_400_000
TOTAL = {"name": "energy_import", "register": "holding:0", "type": "u32", "scale": 0.01}


def report(agent, *arguments):
    answer = agent.cli("report", "--json", *arguments)
    assert answer.returncode in (0, 3), answer.stderr
    return exact_json(answer.stdout) | {"status": answer.returncode}


def words(value):
    return [value >> 16 & 0xFFFF, value & 0xFFFF]


def totals_bus(totals):
    """`totals` has each unit's register, or a function that gives it."""

    def script(request):
        total = totals[request.unit]
        return request.reply(words(total() if callable(total) else total))

    return Bus("tcp", script)


def convert(file, form):
    """By LibreOffice, into a folder beside the file."""
    out = file.parent / "converted"
    profile = f"-env:UserInstallation=file://{file.parent}/office"
    command = ["soffice", profile, "--headless", "--convert-to", form, "--outdir", out, file]
    subprocess.run(command, check=True, capture_output=True, timeout=150)
    return out / f"{file.stem}.{form.split(':')[0]}"
