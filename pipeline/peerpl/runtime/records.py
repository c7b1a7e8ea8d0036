"""Frozen, validated records: the base of every config and of every file header."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Optional, Protocol, Self, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from peerpl.errors import PeerPLError, did_you_mean
from peerpl.runtime.env_kwargs import WITH_SECRETS


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Integer = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Count = Annotated[Integer, Field(ge=1, le=10**12)]
Seed = Annotated[Integer, Field(ge=0, lt=2**32)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Positive = Annotated[Number, Field(gt=0)]
Weight = Annotated[Number, Field(ge=0)]
BinCount = Annotated[Integer, Field(ge=2, le=256)]
Layers = Annotated[tuple[Annotated[Integer, Field(ge=1, le=16_384)], ...], Field(max_length=16)]


T = TypeVar("T")
# A setting that may be None until it is resolved. Only resolved settings reach the code that reads it.
if TYPE_CHECKING:
    Resolved: TypeAlias = T
else:
    Resolved = Optional[T]  # noqa: UP045


class Observed(Protocol):
    """An environment, as far as defaults depend on it."""

    @property
    def has_images(self) -> bool: ...


class Record(BaseModel):
    """Immutable data that refuses unknown keys, NaN and infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def with_secrets(self) -> dict[str, Any]:
        """As JSON data for a key or another process. Any other dump leaves out an environment's secrets."""
        return self.model_dump(mode="json", context=WITH_SECRETS)


RecordT = TypeVar("RecordT", bound=Record)


def explain(error: ValidationError, model: type[Record]) -> str:
    """The first fault in a sentence. An unknown key goes first: a misspelling causes the others."""
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    name = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))  # not a union's member
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] == "extra_forbidden":
        return f"unknown key '{name}'{did_you_mean(name, model.model_fields)}"
    if fault["type"] == "missing":
        return f"'{name}' is required"
    if not name:
        return message
    got = "" if fault["type"] == "value_error" or "kwargs" in name else f" (got {fault['input']!r:.60})"
    return f"{name}: {message}{got}"


def parse(model: type[RecordT], text: str | bytes, what: str) -> RecordT:
    """Read a record from JSON; `what` names its source in the error."""
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise PeerPLError(f"{what} is invalid: {explain(error, model)}") from None


def unset(description: str) -> Any:
    """A field whose default depends on the other settings, or on the data."""
    return Field(None, description=description)


def by_kind(description: str, *, vector: Any, image: Any) -> Any:
    """A field whose default depends on the observations. `Settings.resolved` fills it in."""
    return Field(None, description=description, json_schema_extra={"vector": vector, "image": image})


class Settings(Record):
    """A record that users write. Its fields give the flags, their defaults and their help."""

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise PeerPLError(explain(error, type(self))) from None

    @classmethod
    def from_mapping(cls, values: Mapping[Any, Any]) -> Self:
        """Build from keys as people write them in YAML: `batch-size` is `batch_size`."""
        return cls(**normalise_keys(values))

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some settings changed."""
        return type(self)(**{**dict(self), **changes})

    def value(self, name: str, env: Observed) -> Any:
        """A setting, or its default for this kind of observation if it is an unset `by_kind` field."""
        defaults = type(self).model_fields[name].json_schema_extra
        if getattr(self, name) is None and isinstance(defaults, dict):
            return defaults["image" if env.has_images else "vector"]
        return getattr(self, name)

    def resolved(self, env: Observed) -> Self:
        """A copy with every `by_kind` field filled in."""
        return self.replace(**{name: self.value(name, env) for name in type(self).model_fields})


def normalise_keys(values: Mapping[Any, Any]) -> dict[str, Any]:
    """Spell keys with underscores, refusing two spellings of one key."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        name = str(key).replace("-", "_")
        if name in result:
            raise PeerPLError(f"'{name}' is given twice")
        result[name] = value
    return result


def given(value: T | None) -> T:
    """An optional value that is known to be set by now."""
    if value is None:
        raise AssertionError("a value that should be set is None")
    return value
