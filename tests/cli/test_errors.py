"""How the command line reports unexpected exceptions."""

import pytest

from caretrail import cli


def test_truncated_file_is_not_reported_as_an_abort(monkeypatch):
    def raise_end_of_file(**_):
        raise EOFError("Ran out of input")

    monkeypatch.setattr("caretrail.simulation.registry.simulate", raise_end_of_file)
    with pytest.raises(OSError, match="truncated: Ran out of input"):
        cli.root_command.main(["simulate"])


def test_error_that_cannot_be_formatted_gives_no_traceback(monkeypatch, capsys):
    class GatewayError(Exception):
        def __str__(self):
            raise ConnectionRefusedError

    def raise_gateway_error(*_, **__):
        raise GatewayError

    monkeypatch.setattr(cli.root_command, "main", raise_gateway_error)
    monkeypatch.setattr(cli, "install_signal_handlers", lambda: None)
    monkeypatch.setattr(cli.logging, "disable", lambda: None)
    with pytest.raises(SystemExit) as raised:
        cli.main(["check"])
    assert raised.value.code == 1
    assert capsys.readouterr().err.startswith("Error: GatewayError:")
