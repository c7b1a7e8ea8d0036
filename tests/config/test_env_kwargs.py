import json

import pytest

import peerpl
from peerpl import PeerPLError
from peerpl.config.yaml_files import parse_yaml

SECRET = ["--env-kwargs", "{api_token: hunter2}"]


def kwargs_of(text):
    return peerpl.ExpertConfig(env="Any", env_kwargs=parse_yaml(text, "it")).env_kwargs


def test_yes_and_no_are_booleans_unless_they_are_quoted():
    found = kwargs_of("{a: no, b: [Off, YES], c: 'no', d: None, e: none, no: 1}")
    assert found == {"a": False, "b": [False, True], "c": "no", "d": None, "e": "none", "no": 1}


def test_nesting_has_a_limit():
    assert kwargs_of("{a: " * 16 + "1" + "}" * 16)
    with pytest.raises(PeerPLError, match="nested more than"):
        kwargs_of("{a: " * 220 + "1" + "}" * 220)


def test_only_what_looks_like_a_secret_is_left_out():
    secret = {
        "apiKey": "x",
        "HF_TOKEN": "x",
        "password": 1234,
        "url": "db://me:x@host/db",
        "auth": {"u": "x"},
    }
    plain = {"max_tokens": 5, "key": "red", "use_token": True, "author": "x", "site": "https://host:1/a"}
    dumped = peerpl.ExpertConfig(env="Any", env_kwargs={"db": secret, **plain}).model_dump(mode="json")
    assert dumped["env_kwargs"] == {"db": dict.fromkeys(secret, "<not stored>"), **plain}


def test_a_secret_reaches_no_file_and_is_asked_for_again(tmp_path, monkeypatch, cli, done):
    monkeypatch.chdir(tmp_path)
    assert cli("train-expert --env Guarded-v0 --steps 8 --rollout-steps 1 --out e", *SECRET).status == 0
    assert "needs its argument api_token" in cli("evaluate e").err
    grid = {"env_kwargs": [{"api_token": "hunter2"}]}
    (tmp_path / "s.yaml").write_text(json.dumps({"stage": "evaluate", "input": "e", "grid": grid}))
    outcomes = [
        cli("record e --episodes 4 --out d", *SECRET),
        cli("evaluate e --episodes 1 --out s.json --json", *SECRET),
        cli(
            "compare d --steps 1 --seeds 1 --selection-seeds 1 --xis 1 --max-steps 2 --out c --json", *SECRET
        ),
        cli("train-rl --demos d --steps 1 --out rl", *SECRET),
        cli("study s.yaml --out study"),
        cli("train-bc d --steps 1 --out p"),
        cli("report . --out r.html"),
    ]
    monkeypatch.setenv("PEERPL_SECRET_API_TOKEN", "hunter2")
    outcomes.append(cli("evaluate p --episodes 1 --json"))
    (tmp_path / "s.yaml").unlink()
    assert [(one.status, "hunter2" in one.out + one.err) for one in outcomes] == [(0, False)] * 8
    for path in tmp_path.rglob("*"):
        assert b"hunter2" not in bytes(path) + (path.read_bytes() if path.is_file() else b""), path
