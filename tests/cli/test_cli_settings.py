"""`doctor` proposes settings for what may be tools, and a setting that matches nothing is reported."""

import re

import pytest

SKILLS = """\
    class Skill:
        name = description = ""

    class Ping(Skill):
        name = "ping"

        def perform(self, host):
            return "pong"
    """
ACTIONS = '''\
    KNOWN = []

    def action(function):
        KNOWN.append(function)
        return function

    @action
    def ping(host):
        """Pings a host."""
        return "pong"
    '''


@pytest.mark.parametrize(
    ("source", "proposed"),
    [(SKILLS, {"tool_base_classes": ["Skill"]}), (ACTIONS, {"tool_decorators": ["action"]})],
)
def test_a_proposed_setting_makes_the_tools(repo, source, proposed):
    repo.write({"shop/extras.py": source})
    assert repo.json("doctor")["proposed_settings"] == proposed
    assert "ping" not in repo.ok("behaviors")
    repo.write({"evalgap.toml": re.search(r"put `(.*?)`", repo.ok("doctor"))[1]})
    assert "ping" in repo.ok("behaviors")
    assert repo.json("doctor")["proposed_settings"] == {}


def test_a_setting_that_matches_nothing_is_reported(repo):
    repo.write({"evalgap.toml": 'tool_base_classes = ["Skil"]', "shop/extras.py": SKILLS})
    for command in (["scan", "--no-save"], ["doctor"]):
        assert "`tool_base_classes` names `Skil`, but no subclass" in repo.ok(*command)
