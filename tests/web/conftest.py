"""The app in this process, with users signed in."""

import re
from contextlib import ExitStack

import pytest
from argon2 import PasswordHasher
from fastapi.testclient import TestClient

from periop.web.app import create_app
from periop.workspace import users


class Client(TestClient):
    """Sends the CSRF token with each request, as the pages' forms and scripts do."""

    def use_session(self, secret):
        self.cookies.set(self.app.state.site.cookie("session"), secret)
        self.read_token(self.get("/account"))
        return self

    def read_token(self, page):
        self.headers["x-csrf-token"] = re.search(r'data-csrf="(\w+)"', page.text)[1]


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr(users, "_HASHER", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))


@pytest.fixture
def served():
    """`served(workspace)` starts the app, and returns `client(role, name=role)`. No role is nobody."""
    with ExitStack() as running:

        def start(workspace, settings=None, address="127.0.0.1"):
            app = create_app(workspace, settings)
            options = {"base_url": "http://localhost", "client": (address, 50000)}
            running.enter_context(Client(app, **options))

            def client(role=None, name=None):
                made, name = Client(app, **options), name or role
                if role is None:
                    return made
                if name not in workspace.users.listing()["name"]:
                    workspace.users.add(name, role, "blue kettle moon")
                return made.use_session(workspace.credentials.start_session(name))

            return client

        yield start
