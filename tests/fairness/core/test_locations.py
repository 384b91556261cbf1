"""Telling paths, URLs and variables apart, and keeping a password out of what is shown."""

import copy
import json
from pathlib import Path

import pytest
from sqlalchemy import make_url

from fairpipe import load_config
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.locations import locate, revealed

SHOWN = "postgresql://analyst@db:5432/loans"


@pytest.mark.parametrize(
    ("typed", "password"),
    [
        ("hunter2", "hunter2"),
        ("hun%40ter2%2F", "hun@ter2/"),
        ("hun@ter2", "hun@ter2"),
        ("a@b/c?d#e:f hunter2é", "a@b/c?d#e:f hunter2é"),
        ("123/hunter2", "123/hunter2"),
        ("a@b?x=hunter2", "a@b?x=hunter2"),
        ("100%hunter2", "100%hunter2"),
    ],
)
def test_a_password_is_set_aside_escaped_or_not(typed, password):
    login = locate(f"postgresql://analyst:{typed}@db:5432/loans")
    assert login == SHOWN
    url = make_url(login.whole)
    assert (url.username, url.password, url.host, url.database) == ("analyst", password, "db", "loans")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (f"{SHOWN}?password=hunter2", SHOWN),
        (f"{SHOWN}?sslmode=require&PASSWORD=a@hunter2&b&port=1", f"{SHOWN}?sslmode=require&port=1"),
        (f"{SHOWN}?sslpassword=hunter2", SHOWN),
        ("postgresql://db:5432/loans?user=a@b&password=x@hunter2", "postgresql://db:5432/loans?user=a@b"),
        ("postgresql://a@b.org:hunter2@[::1]:5/loans", "postgresql://a%40b.org@[::1]:5/loans"),
        ("postgresql://a:hunter2@/loans?host=/run/pg", "postgresql://a@/loans?host=/run/pg"),
        ("mssql+pyodbc:///?odbc_connect=DSN%3Dx%3BPWD%3Dhunter2", "mssql+pyodbc:///"),
        ("mssql+pyodbc:///?odbc_connect=DSN=x;PWD={a@hunter2}", "mssql+pyodbc:///"),
        ("mssql+pyodbc://db/loans?driver=x;PWD=hunter2", "mssql+pyodbc://db/loans"),
        ("trino://a@db/loans?access_token=hunter2", "trino://a@db/loans"),
    ],
)
def test_a_secret_among_the_options_is_set_aside(url, shown):
    login = locate(url)
    assert login == shown
    assert "hunter2" in login.whole
    assert "hunter2" not in f"{login!r} {json.dumps(login)}"


@pytest.mark.parametrize(
    "text",
    [
        "postgresql:/analyst:hunter2@db/loans",
        Path("postgresql://analyst:hunter2@db/loans"),
        "jdbc:postgresql://db/loans?password=hunter2",
        "postgresql://analyst:hunter2/loans",
        "postgresql://db/loans;password=hunter2",
        "postgresq://analyst:hunter2@db/loans",
        "host=db password=hunter2",
        "Server=db;PWD=hunter2",
        "sqlite+pysqlcipher://:hunter2@/loans.db",
    ],
)
def test_what_is_nearly_a_url_is_refused_unquoted(text):
    with pytest.raises(ConfigError) as error:
        locate(text)
    assert "hunter2" not in str(error.value)


def test_a_url_in_the_wrong_place_is_not_quoted(cli):
    url = "postgresql://analyst:hunter2@db/loans"
    for arguments in (["validate", url], ["audit", "--config", url], [url]):
        assert (result := cli(*arguments)).code == 2
        assert "hunter2" not in result.err
    with pytest.raises(ConfigError, match=r"analyst:\*\*\*@db"):
        load_config(obj={"sensitive": "sex", "data": [url]})


def test_a_config_can_connect_and_shows_no_password():
    url = "postgresql://analyst:hunter2@db:5432/loans"
    config = copy.deepcopy(load_config(obj={"sensitive": "sex", "data": url, "join": url, "key": "id"}))
    assert config.data.whole == config.join[0].data.whole == url
    assert "hunter2" not in f"{config!r} {config.model_dump()} {config.model_dump_json()}"


@pytest.mark.parametrize("url", ["sqlite:///a b.db", "sqlite+pysqlite:///file:a%20b.db?mode=ro&uri=true"])
def test_a_database_file_is_a_path_from_the_configs_folder(url, tmp_path):
    (tmp_path / "audit.yml").write_text(json.dumps({"sensitive": "sex", "data": url}))
    assert load_config(tmp_path / "audit.yml").data == tmp_path / "a b.db"


def test_a_variable_is_read_only_when_the_table_is_opened(monkeypatch):
    assert locate("$LOANS") == locate("${LOANS}") == "$LOANS"
    assert locate(Path("$LOANS")) == Path("$LOANS")
    monkeypatch.delenv("LOANS", raising=False)
    with pytest.raises(ConfigError, match=r"\$LOANS is not set"):
        revealed("$LOANS")
    monkeypatch.setenv("LOANS", "hunter2")
    with pytest.raises(ConfigError, match=r"\$LOANS holds no URL") as error:
        revealed("$LOANS")
    assert "hunter2" not in str(error.value)
    monkeypatch.setenv("LOANS", f"{SHOWN}\n")
    assert revealed("$LOANS") == SHOWN
