import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = (ROOT / "host/stockade", ROOT / "runner/stockade_runner")
SECURITY = (ROOT / "docs/security.md").read_text(encoding="utf-8")


def defines(file, dotted):
    node = ast.parse(file.read_text(encoding="utf-8"))
    for name in dotted.split("."):
        node = node and next((each for each in node.body if getattr(each, "name", None) == name), None)
    return bool(node)


def test_each_promise_names_functions_and_tests_that_exist():
    tests = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "tests").rglob("test_*.py"))
    rows = re.findall(r"^\| (\d) \| `[^|]+\.py:[^|]+ \| `test_", SECURITY, re.MULTILINE)
    assert rows == re.findall(r"^\| (\d) \| \*\*", SECURITY, re.MULTILINE) == list("123456789")
    gone = [name for name in re.findall(r"`(test_\w+)`", SECURITY) if f"def {name}(" not in tests]
    for path, name in re.findall(r"`([\w/]+\.py):([\w.]+)`", SECURITY):
        if not any((each / path).exists() and defines(each / path, name) for each in PACKAGES):
            gone.append(f"{path}:{name}")
    assert gone == []


def test_no_two_public_classes_share_a_name():
    files = (file for each in PACKAGES for file in each.rglob("*.py") if "node_modules" not in file.parts)
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    names = Counter(re.findall(r"^class ([A-Z]\w*)", text, re.MULTILINE))
    # The library's documented `Agent` is the public face of the loop's.
    assert [name for name, count in names.items() if count > 1] == ["Agent"]
