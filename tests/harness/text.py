"""Telling Chinese output from English."""

import re

# What is quoted is a key, a value or a command, and stays as it is.
QUOTED = re.compile(r'`[^`\n]*`|"[^"\n]*"')
ENGLISH = re.compile(r"\b[A-Za-z]+ [a-z]+\b")
CHINESE = re.compile("[\u4e00-\u9fff]")


def assert_chinese(text):
    assert CHINESE.search(text) and not ENGLISH.search(QUOTED.sub("…", text)), text
