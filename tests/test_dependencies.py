"""What pip would install, from pyproject.toml and constraints.txt."""

import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def selected(lines, **environment):
    return [r for r in map(Requirement, lines) if not r.marker or r.marker.evaluate(environment)]


@pytest.mark.parametrize(
    ("system", "machine", "wheel"),
    [
        ("linux", "x86_64", "onnxruntime-gpu"),
        ("linux", "aarch64", "onnxruntime"),
        ("darwin", "arm64", "onnxruntime"),
        ("win32", "AMD64", "onnxruntime-gpu"),
        ("win32", "ARM64", "onnxruntime"),
    ],
)
def test_the_cuda_extra_never_adds_a_second_runtime(system, machine, wheel):
    lines = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["cuda"]
    names = {r.name for r in selected(lines, sys_platform=system, platform_machine=machine)}
    assert {name for name in names if name.startswith("onnxruntime")} == {wheel}


def test_the_libraries_that_the_runtime_asks_for_are_pinned_within_its_ranges():
    if not selected(PROJECT["optional-dependencies"]["cuda"]):
        pytest.skip("this platform has no cuda extra")
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    asked = [
        requirement
        for extra in ("cuda", "cudnn")
        for requirement in selected(metadata.requires("onnxruntime-gpu"), extra=extra)
    ]
    assert any(requirement.name.startswith("nvidia-") for requirement in asked)
    assert all(pins[requirement.name] in requirement.specifier for requirement in asked)
