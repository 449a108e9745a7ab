from argparse import ArgumentParser, BooleanOptionalAction

import pytest

from qkernel.cli import verify
from qkernel.cli.messages import with_flags


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("raise `max_bond`", "raise --max-bond"),
        ("raise `max_memory`", "raise --memory"),
        ("try `engine='aer'` or `max_bond=4`", "try --engine aer or --max-bond 4"),
        ("give `header=True` or `header=False`", "give --header or --no-header"),
        ("this command has no `shots`", "this command has no `shots`"),
    ],
)
def test_arguments_are_spelt_as_the_commands_own_flags(written, shown):
    command = ArgumentParser()
    for flag in ("--max-bond", "--memory", "--engine"):
        command.add_argument(flag)
    command.add_argument("--header", action=BooleanOptionalAction)
    assert with_flags(written, command) == shown


def test_a_bug_is_not_blamed_on_the_user(qke, monkeypatch):
    monkeypatch.setattr(verify, "execute", lambda _: int("a bug"))
    finished = qke("verify folder")
    assert finished.status == 70
    assert "internal error: ValueError" in finished.err
    assert "Traceback" not in finished.err
    assert "Traceback" in qke("verify folder --debug").err


def test_debug_shows_where_a_mistake_was_found(qke):
    finished = qke("verify nowhere --debug")
    assert finished.status == 2
    assert "Traceback" in finished.err
