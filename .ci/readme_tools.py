"""Run the README's code and read its numbers, without depending on its wording.

A comment such as <!-- test: short_version --> names the code block or the paragraph
that follows it. The exercises are named by number, as exercise_1 and answer_1.
"""

import contextlib
import io
import re
from pathlib import Path
from types import SimpleNamespace

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
BLOCKS = dict(re.findall(r"(?s)<!-- test: (\w+) -->\n```python\n(.*?)```", README))
PARAGRAPHS = dict(re.findall(r"(?s)<!-- test: (\w+) -->\n(?!```)(.*?)\n\n", README))
for number, exercise, answer in re.findall(
    r"(?ms)^(\d)\. (.*?)<details>(.*?)</details>", README.split("## Exercises")[1]
):
    PARAGRAPHS |= {f"exercise_{number}": exercise, f"answer_{number}": answer}
NUMBER_PATTERN = r"-?\d+(?:\.\d+)?(?:e-?\d+)?"


def run_source(source, **overrides):
    """Run source after the first example. Return its globals and its `output` lines."""
    namespace = {}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(BLOCKS["first_example"], namespace)  # noqa: S102
    namespace.update(overrides)
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        exec(source, namespace)  # noqa: S102
    return SimpleNamespace(**namespace, output=stdout.getvalue().splitlines())


def run_block(name, **overrides):
    return run_source(BLOCKS[name], **overrides)


def parse_expected_output(source):
    """Return the comment that follows each print call."""
    return re.findall(r"^print\(.*\)  # (.*)", source, re.MULTILINE)


def assert_readme_states_numbers(name, *expected):
    """Assert that the named paragraph has all these numbers, in this order."""
    paragraph = PARAGRAPHS[name].replace("\N{MINUS SIGN}", "-")
    numbers = map(float, re.findall(NUMBER_PATTERN, paragraph))
    for number in expected:
        # `in` consumes the iterator, so each match must come after the previous one.
        assert round(float(number), 9) in numbers, f"{name} lacks the number {number}"
