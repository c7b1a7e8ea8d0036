"""An environment's arguments, and keeping those that may be secret out of everything that is written."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, JsonValue, PlainSerializer, SerializationInfo

from peerpl.errors import UnplayableError
from peerpl.runtime.harmless import is_harmless

MAX_DEPTH = 16
NOT_STORED = "<not stored>"
WITH_SECRETS = {"secrets": True}  # the context of a dump that stays in memory
_WORDS = {"yes": True, "on": True, "no": False, "off": False, "none": None}
_SHORTEST_SOUGHT = 3  # anything shorter is in a message by chance


class Unquoted(str):
    """A word that YAML 1.2 reads as text, though its writer probably meant true, false or null."""

    @staticmethod
    def applies_to(text: str) -> bool:
        return text.lower() in _WORDS and text != "none"  # in lower case, that is an ordinary choice


def _as_meant(value: Any, depth: int = 0) -> Any:
    """An environment would take the text 'no' as true."""
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {key: _as_meant(child, depth + 1) for key, child in value.items()}
    if isinstance(value, list):
        return [_as_meant(child, depth + 1) for child in value]
    return _WORDS[value.lower()] if isinstance(value, Unquoted) else value


def _changed(
    value: Any, is_due: Callable[[str, Any], bool], change: Callable[[str, Any], Any], name: str
) -> Any:
    if is_due(name, value):
        return change(name, value)
    if isinstance(value, dict):
        return {key: _changed(child, is_due, change, str(key)) for key, child in value.items()}
    return (
        [_changed(child, is_due, change, name) for child in value]
        if isinstance(value, list | tuple)
        else value
    )


def _with_each_secret(kwargs: Mapping[str, Any], change: Callable[[str, Any], Any]) -> dict[str, Any]:
    def may_be_secret(name: str, value: Any) -> bool:
        return not is_harmless(name, value)

    return {name: _changed(value, may_be_secret, change, name) for name, value in kwargs.items()}


def without_secrets(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return _with_each_secret(kwargs, lambda _name, _value: NOT_STORED)


def with_secrets(kwargs: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """The arguments, with those that were not stored taken from the variables PEERPL_SECRET_NAME."""
    used: set[str] = set()

    def supplied(name: str, _: Any) -> Any:
        variable = f"PEERPL_SECRET_{re.sub(r'[^A-Z0-9]+', '_', name.upper())}"
        needs = f"{owner} needs its argument {name}, which was not stored, as it may be private; give it"
        if variable in used:
            raise UnplayableError(f"{needs} with --env-kwargs, since it has several of that name")
        if (text := os.environ.get(variable)) is None:
            raise UnplayableError(f"{needs} with --env-kwargs, or in the variable {variable}")
        used.add(variable)
        with suppress(ValueError):
            return json.loads(text) if text.startswith(("[", "{")) else text
        return text

    def is_missing(_: str, value: Any) -> bool:
        return isinstance(value, str) and value == NOT_STORED

    return {name: _changed(value, is_missing, supplied, name) for name, value in kwargs.items()}


def _texts_in(value: Any) -> Iterator[str]:
    """Each value in it as a message may spell it, and any password that is a part of one."""
    if isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(child)
    else:
        yield from (str(value), repr(value).strip("'"))
        yield from re.findall(r"(?<=:)[^/:@\s]+(?=@)|(?<==)[^&;\s]+", str(value))


def scrubbed(message: str, kwargs: Mapping[str, Any]) -> str:
    """An environment's own error, less the arguments that it quotes and that may be secret."""
    texts: set[str] = set()
    _with_each_secret(kwargs, lambda _, value: texts.update(_texts_in(value)))
    sought = sorted((text for text in texts if len(text) >= _SHORTEST_SOUGHT), key=len, reverse=True)
    pattern = "|".join(rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])" for text in sought)
    return re.sub(pattern, NOT_STORED, message) if sought else message


def discreet(document: dict[str, Any]) -> dict[str, Any]:
    """Settings or a provenance, less the secrets in any `env_kwargs`. Older versions stored more."""

    def are_arguments(name: str, value: Any) -> bool:
        return name == "env_kwargs" and isinstance(value, dict)

    cleaned: dict[str, Any] = _changed(document, are_arguments, lambda _, kwargs: without_secrets(kwargs), "")
    return cleaned


def _dumped(clean: Callable[[dict[str, Any]], dict[str, Any]]) -> PlainSerializer:
    def dump(values: dict[str, Any], info: SerializationInfo) -> dict[str, Any]:
        return values if info.context == WITH_SECRETS else clean(values)

    return PlainSerializer(dump, when_used="json")


Discreet = Annotated[dict[str, JsonValue], _dumped(discreet)]
Arguments = Annotated[dict[str, JsonValue], _dumped(without_secrets)]  # of an environment or a wrapper
EnvKwargs = Annotated[Arguments, BeforeValidator(_as_meant)]
