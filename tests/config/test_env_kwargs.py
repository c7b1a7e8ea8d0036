import json

import gymnasium
import pytest

import peerpl
from builders import QUIET
from peerpl import PeerPLError
from peerpl.config.yaml_files import parse_yaml
from peerpl.envs.registry import resolve
from peerpl.envs.spec import Wrapper
from peerpl.policies.header import Training
from peerpl.runtime.env_kwargs import NOT_STORED, with_secrets
from peerpl.studies.grid import plan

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


def stored(kwargs):
    return peerpl.ExpertConfig(env="Any", env_kwargs=kwargs).model_dump(mode="json")["env_kwargs"]


@pytest.mark.parametrize(
    "value",
    [
        "postgresql+psycopg2://u:pw@host",
        "mongodb+srv://u:pw@host/db",
        "https://host/a?password=pw",
        "https://hooks.host/T0/B0/x",
        "host=db password=pw",
        "u/pw@db",
        "Bearer abc",
        "sk-abcdef",
        "my-secret",
        "AKIAIOSFODNN7EXAMPLE",
        "9f86d081884c7d65",
        "dGhlIHNhbXBsZQ",
        "/home/me/map.txt",
        ["plain", "u:pw"],
        {"u:pw@host": 1},
        ["--token", "abc"],
        [["X-Api-Key", "abc"]],
        {"name": "db_pass", "value": "abc"},
    ],
)
def test_a_value_that_is_not_plain_is_left_out_under_any_name(value):
    assert stored({"a": value, "b": [{"c": value}]}) == {"a": NOT_STORED, "b": [{"c": NOT_STORED}]}


def test_a_plain_value_is_left_out_under_a_name_that_suggests_a_secret():
    names = "openai_key db_pass apiKey HF_TOKEN password dbpw pin auth key api_keys token2 passPhrase"
    names += " pin_code access_code db_pw_prod apikeyprod"
    for value in ("abc", 1234, ["abc"], {"user": "abc"}):
        assert stored(dict.fromkeys(names.split(), value)) == dict.fromkeys(names.split(), NOT_STORED)


def test_what_is_plainly_harmless_is_stored():
    plain = {
        "max_tokens": 5,
        "key_reward": 0.5,
        "use_token": True,
        "author": "x",
        "key": "arm/angle",
        "passengers": None,
        "compass": "north",
        "map_name": "8x8",
        "objects": ["key", "key_red", "ball"],
        "desc": ["SFFF", "FHFG"],
        "control": {"mode": "pd_joint_delta_pos", "task": "PickCube-v1", "dtype": "float32"},
        "prices": "data/prices-2024.csv",
        "filter_keys": ["robot0_eef_pos"],
        "dict_time_key": "time",
    }
    assert stored(plain) == plain


def test_a_variable_gives_a_list_back_and_never_stands_for_two_arguments(monkeypatch):
    monkeypatch.setenv("PEERPL_SECRET_URL", '["a://b", 2]')
    assert with_secrets({"url": NOT_STORED, "path": "/a"}, "Any") == {"url": ["a://b", 2], "path": "/a"}
    with pytest.raises(PeerPLError, match="several of that name"):
        with_secrets({"a": {"url": NOT_STORED}, "b": {"url": NOT_STORED}}, "Any")


def test_wrappers_and_what_an_older_version_stored_are_held_to_the_same_rule():
    kwargs, hidden = {"db": "host=db password=pw", "n": 1}, {"db": NOT_STORED, "n": 1}
    assert Wrapper(name="Any", kwargs=kwargs).model_dump(mode="json")["kwargs"] == hidden
    settings = {"env_kwargs": kwargs, "columns": "two words, key"}
    dumped = Training(stage="any", config=settings, steps=0).model_dump(mode="json")
    assert dumped["config"] == {**settings, "env_kwargs": hidden}


@pytest.mark.parametrize("fault", [TypeError, ConnectionError])
def test_an_error_of_the_environment_quotes_no_secret(monkeypatch, fault):
    def start(url, size):
        raise fault(f"{url!r} of size {size} refuses {url.split(':')[2].split('@')[0]}")

    monkeypatch.setitem(gymnasium.registry, "Loud-v0", gymnasium.envs.registration.EnvSpec("Loud-v0", start))
    with pytest.raises(PeerPLError, match=f"'{NOT_STORED}' of size 300 refuses {NOT_STORED}$"):
        resolve("Loud-v0", {"url": "db+x://me:hunter2@host", "size": 300})


def test_a_study_tells_apart_and_passes_on_arguments_that_are_not_stored(tmp_path):
    grid = {"env_kwargs": [{"db": "u:one@host"}, {"db": "u:two@host"}]}
    config = peerpl.StudyConfig(stage="train-expert", settings={"env": "Any"}, grid=grid, evaluate={})
    runs = [point.run for point in plan(config, tmp_path, {}, QUIET)]
    assert [run.steps[1].settings["env_kwargs"] for run in runs] == grid["env_kwargs"]
    assert len({run.name for run in runs if "host" not in run.name}) == 2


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
        cli("export p --to onnx --out p.onnx"),
        cli("report . --out r.html"),
    ]
    monkeypatch.setenv("PEERPL_SECRET_API_TOKEN", "hunter2")
    outcomes.append(cli("evaluate p --episodes 1 --json"))
    (tmp_path / "s.yaml").unlink()
    assert [(one.status, "hunter2" in one.out + one.err) for one in outcomes] == [(0, False)] * 9
    for path in tmp_path.rglob("*"):
        assert b"hunter2" not in bytes(path) + (path.read_bytes() if path.is_file() else b""), path
