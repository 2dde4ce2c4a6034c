"""Tests that apply to every code block in the README."""

import code

import pytest
from readme_tools import BLOCKS, README, parse_expected_output, run_block, run_source

from pca import reconstruct, transform
from test_pca import assert_models_equal


def test_readme_names_every_python_block():
    assert len(BLOCKS) == README.count("```python") > 0


@pytest.mark.parametrize("name", BLOCKS)
def test_readme_block_prints_expected_output(name):
    assert run_block(name).output == parse_expected_output(BLOCKS[name])


@pytest.mark.parametrize("name", BLOCKS)
def test_readme_block_runs_in_the_repl(name, capsys):
    # A block with a class needs fmt:off, or the formatter adds blank lines to it.
    console = code.InteractiveConsole(vars(run_source("")))
    for line in [*BLOCKS[name].splitlines(), ""]:  # a blank line ends a definition
        console.push(line)
    captured = capsys.readouterr()
    assert captured.err == ""
    assert captured.out.splitlines() == parse_expected_output(BLOCKS[name])


def test_readme_lesson_and_recipes_run_in_order():
    source = "\n".join(BLOCKS.values())
    first, last = run_source(""), run_source(source)
    assert last.output == parse_expected_output(source)
    assert last.X == first.X
    assert (last.transform, last.reconstruct) == (transform, reconstruct)
    assert_models_equal(last.model, first.model)
