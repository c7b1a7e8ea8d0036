"""What a stage returns to Python: the dictionary of its JSON, which also has its typed attributes."""

from typing import Any, Self

from peerpl.runtime.records import Record


class Result(dict[str, Any]):
    """`result["steps"]` is JSON data, and `result.steps` the record's own field.

    Type checkers are shown a subclass of both this and that record, so that no field is listed twice.
    """

    @classmethod
    def of(cls, record: Record) -> Self:
        result = cls(record.model_dump(mode="json"))
        vars(result).update(record)
        return result
