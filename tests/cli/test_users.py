import io

import pytest

import periop


@pytest.fixture
def add(cli, monkeypatch):
    def run(name, password, role="reviewer"):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{password}\r\n"))
        return cli("users", "add", name, "--role", role, "--password-stdin")

    return run


def test_a_user_is_added_given_a_token_and_disabled(add, cli):
    assert add("Ana", "blue kettle moon")[0] == 0
    credentials = periop.Workspace("periop-workspace").credentials
    assert credentials.verify("ana", "blue kettle moon").role == "reviewer"
    code, printed = cli("users", "token", "ana")
    assert code == 0 and credentials.holder(printed.strip(), "token").name == "ana"
    assert printed.strip() not in cli("users", "list")[1]
    assert cli("users", "disable", "ana")[0] == 0 and credentials.holder(printed.strip(), "token") is None
    assert "disabled user" in cli("trail")[1]
    assert add("ANA", "green ladder tide") == (3, 'There is already a user "ana".\n')


@pytest.mark.parametrize("password", ["", "short", "a" * 20, "123456789012", "Password1234!", "ab cd " * 30])
def test_a_weak_or_huge_password_is_refused(add, password):
    code, printed = add("ana", password)
    assert code == 3 and "password" in printed


def test_mistakes_are_told_apart_from_wrong_usage(add, cli):
    assert add("ana", "blue kettle moon", "boss")[0] == 2
    assert add("a <b>", "blue kettle moon")[0] == 3
    assert cli("users", "token", "nobody")[0] == 3
    assert cli("serve", "--host", "0.0.0.0")[0] == 3
