"""A tool that works on files is tested on real ones, in `tmp_path`."""

import pytest

pytestmark = pytest.mark.slow


def test_the_files_that_an_outcome_needs_are_made(repository):
    repository.tools("""
        import os
        from pathlib import Path

        @server.tool
        def edit(file_path: str, old: str, new: str):
            path = Path(file_path).expanduser().resolve()
            if not path.exists():
                return f"Error: {path} not found"
            if not path.is_file():
                return "Error: not a file"
            with open(path) as file:
                content = file.read()
            found = content.count(old)
            if found == 0:
                return "Error: no such text"
            if found > 1:
                return "Error: several matches"
            path.write_text(content.replace(old, new))
            return f"Edited {path}"

        @server.tool
        def find(pattern: str, folder: str = "."):
            names = [each.name for each in Path(folder).glob(pattern)]
            if not os.listdir(folder) or not names:
                return "Error: nothing found"
            return ", ".join(names)
    """)
    assert "patch" not in repository.close("`edit`").snippet + repository.close("`find`").snippet


def test_a_write_outside_the_folder_is_mocked_in_case_its_guard_breaks(repository):
    repository.tools("""
        from pathlib import Path

        def make_tool(root: Path):
            @server.tool
            def save(path: str, text: str):
                target = (root / path).resolve()
                if not target.is_relative_to(root):
                    raise PermissionError("outside the workspace")
                target.write_text(text)
                return "saved"
            return save
    """)
    refused, saved = repository.close().snippet.split("\ndef ")
    assert "../outside" in refused and 'patch("pathlib.Path.write_text")' in refused
    assert "patch" not in saved


def test_a_file_that_only_the_lending_test_needs_is_left_out(repository):
    repository.tools("""
        import os

        @server.tool
        def size_of(path: str, unit: str):
            if unit != "bytes":
                return "Error: no such unit"
            return os.path.getsize(path)
    """)
    repository.write(
        "tests/test_tools.py",
        """
        from shop.tools import size_of

        def test_size(tmp_path):
            big = tmp_path / "big.bin"
            with big.open("wb") as stream:
                stream.write(b"x" * 100)
            assert size_of(str(big), "bytes") == 100
        """,
    )
    assert "big" not in repository.close("no such unit").snippet


@pytest.mark.parametrize("options", ["", ", validate_default=True"])
def test_a_validator_hides_the_files_only_if_it_runs(repository, options):
    repository.tools(f"""
        import pydantic
        from pathlib import Path

        class Request(pydantic.BaseModel):
            path: str
            size: int = pydantic.Field(default=1{options})

            @pydantic.field_validator("size")
            @classmethod
            def clamp(cls, value):
                return min(value, 9)

        @server.tool
        def read(path: str):
            if not Path(Request(path=path).path).exists():
                return "Error: no such file"
            return "found"
    """)
    assert ("patch" in repository.close().snippet) == bool(options)


def test_a_path_that_is_refused_for_being_relative_stays_relative(repository):
    repository.tools("""
        from pathlib import Path

        @server.tool
        def read(path: str):
            if not Path(path).is_absolute():
                return "Error: the path is relative"
            return Path(path).read_text()
    """)
    refused = repository.suggest(limit=1)[0].snippet.split("\ndef ")[0]
    assert 'path="notes.txt"' in refused and "is_absolute" not in refused and "skip" not in refused


def test_a_bounded_path_is_tried_on_real_files(repository):
    repository.tools("""
        from pathlib import Path

        def make_tool(root: Path):
            def bounded(name):
                if ".." in Path(name).parts:
                    raise PermissionError("outside the workspace")
                return root / name

            @server.tool
            def find(path: str):
                try:
                    target = bounded(path)
                except OSError:
                    return "Error: not allowed"
                if not target.exists():
                    return "Error: no such file"
                return "found"
            return find
    """)
    refused, *others = repository.close().snippet.split("\ndef ")
    # With the helper's `raise` gone, `target` is assigned and lies outside the folder.
    assert "../outside" in refused and 'patch("pathlib.Path.exists")' in refused
    assert others and "patch" not in "".join(others)


def test_what_a_failed_try_never_assigned_needs_no_mock(repository):
    repository.tools("""
        import payments

        @server.tool
        def find(name: str):
            try:
                receipt = payments.charge(name)
            except OSError:
                return "Error: not reachable"
            if not receipt.exists():
                return "Error: no such receipt"
            return "found"
    """)
    repository.close()


def test_no_real_query_runs_on_a_mocked_stat(repository):
    repository.tools("""
        from pathlib import Path

        @server.tool
        def check(path: str):
            if not Path(path).is_file():
                return "Error: not a file"
            if Path(path).stat().st_size > 10_000_000:
                return "Error: too large"
            return "fine"
    """)
    repository.close()
