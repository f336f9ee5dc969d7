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
