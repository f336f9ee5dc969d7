import subprocess
import sys

import pytest

from evalgap.files import Config, DatasetKeys
from evalgap.model import EvalgapError


def test_the_first_config_file_wins(project):
    assert project({"pyproject.toml": "[project]"}).config == Config()
    for name, header in [("pyproject.toml", "[tool.evalgap]"), ("agentguard.toml", ""), ("evalgap.toml", "")]:
        assert project({name: f"{header}\nexclude = ['{name}']"}).config == Config(name, exclude=(name,))


def test_every_key_is_read_from_a_file_saved_on_windows(project):
    text = "\ufefftool_decorators = ['app.action']\r\ntool_base_classes = ['Skill']\r\n"
    config = project({"evalgap.toml": text + "[dataset_keys]\r\ninput = ['ask']\r\n"}).config
    assert config == Config("evalgap.toml", (), (), ("app.action",), ("Skill",), DatasetKeys(input=("ask",)))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("evalgap.toml", "exlude = []", "exlude: unknown key; did you mean exclude?"),
        ("evalgap.toml", "[dataset_keys]\nzzz = []", "dataset_keys.zzz: unknown key; the keys are input,"),
        ("evalgap.toml", "dataset_keys = 1", "dataset_keys: must be a table"),
        ("agentguard.toml", "include = 'src'", "include: must be a list of strings"),
        ("evalgap.toml", "include = ['a', 1]", "include[1]: must be a string"),
        ("evalgap.toml", "include = ['../a']", "include[0]: '../a' leads outside the root"),
        ("evalgap.toml", "exclude = ['!a']", "exclude[0]: '!a': a glob cannot be negated"),
        ("evalgap.toml", "exclude = ['[z-a]']", "exclude[0]: '[z-a]' is not a valid glob"),
        ("evalgap.toml", "exclude = ['']", "exclude[0]: '' names no file or folder"),
        ("evalgap.toml", "tool_decorators = ['@a']", "tool_decorators[0]: '@a' is not a Python name"),
        ("evalgap.toml", "\nexclude = [ = ", "is not valid TOML: Invalid value (at line 2"),
        ("evalgap.toml", "exclude = []".encode("utf-16"), "is not UTF-8 text"),
        ("pyproject.toml", "[tool.evalgap]\nexclude = 1", "tool.evalgap.exclude: must be a list of strings"),
        ("pyproject.toml", "[tool.evalgap]\n[", "is not valid TOML"),
    ],
)
def test_a_bad_config_names_its_file_key_and_cause(project, name, text, message):
    with pytest.raises(EvalgapError) as raised:
        _ = project({name: text}).paths
    assert str(raised.value).startswith(f"{name}: {message}")


def test_a_bad_command_line_glob_is_named(project):
    with pytest.raises(EvalgapError, match=r"--exclude: '\.\./a' leads outside"):
        _ = project([], exclude=["../a"]).paths


def test_a_broken_pyproject_without_our_table_is_no_fault(project):
    assert project({"pyproject.toml": "dependencies = ['evalgap'"}).config == Config()


def test_a_linked_config_is_not_read(project, tmp_path, symlink):
    contents = project({"elsewhere.toml": "exclude = ['**']"})
    symlink(tmp_path / "evalgap.toml", "elsewhere.toml")
    assert contents.config == Config()


def test_pydantic_is_loaded_only_for_settings(write, tmp_path):
    write({"pyproject.toml": "[tool.evalgap]"})
    code = (
        "import sys, pathlib; from evalgap.files import Contents, Disk;"
        "print(Contents(Disk(pathlib.Path(sys.argv[1]))).config.path, 'pydantic' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output.split() == ["pyproject.toml", "False"]
