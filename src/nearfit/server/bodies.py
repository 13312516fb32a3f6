"""The bodies of requests. Their fields depend on what the served model takes and gives."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, PlainValidator, create_model
from pydantic_core import PydanticCustomError

from nearfit.core.records import TARGET_FIELDS, TIME, Kind, Schema, Task
from nearfit.formats.readers.names import INPUT_FIELDS
from nearfit.server.limits import MAX_EVIDENCE, MAX_ITEMS, MAX_NEIGHBOURS


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Signed(Body):
    by: Annotated[str | None, Field(description="Who makes the change, for the log.")] = None


Whole = Annotated[int, Field(ge=0, le=2**53)]


def listed(item: Any, most: int | None = MAX_ITEMS, **settings: Any) -> Any:
    return Annotated[list[item], Field(max_length=most, fail_fast=True, **settings)]


def _either(first: Any, second: Any, types: tuple[type, ...], wanted: str) -> Any:
    """A union with one message for a mistake, where pydantic would give one for each member."""

    def check(value: Any) -> Any:
        if type(value) not in types:
            raise PydanticCustomError("wrong_type", "Input should be {wanted}", {"wanted": wanted})
        return value

    return Annotated[Any, PlainValidator(check, json_schema_input_type=first | second)]


class Span(BaseModel):
    start: int = Field(description="Its first character, counted in code points from 0.")
    end: int = Field(description="The character after its last.")
    label: str = Field(description="Its type.")


Label = _either(str, int, (str, int), "a string or a whole number")
# The document needs no token, so it has none of a model's names for its fields and outputs.
_INPUTS: dict[Kind, Any] = {
    "text": str,
    "pair": listed(str, 2, min_length=2),
    "image": Annotated[str, Field(description="A data URL: data:image/png;base64,DATA")],
    "vector": listed(float, None),
    "record": Annotated[
        dict[str, Any], Field(description="By field: a text or a number. Any may be left out.")
    ],
}
TARGETS: dict[Task, Any] = {
    "class": Label,
    "multilabel": listed(Label),
    "score": float,
    "entities": listed(_either(Span, tuple[int, int, str], (dict, list), "an entity"), None),
    "several": Annotated[
        dict[str, Any],
        Field(
            description="By output: a label, labels or a number. Those left out stay as they are."
        ),
    ],
}
_SAMPLES: dict[str, Any] = {
    "text": "Oslo is cold",
    "pair": ["Oslo is cold", "Bring a coat"],
    "image": "data:image/gif;base64,R0lGODdhAQABAIAAAAAAAAAAACwAAAAAAQABAAAIBAABBAQAOw==",
    "record": {"subject": "Oslo is cold"},
    "class": "weather",
    "multilabel": ["weather", "travel"],
    "score": 3,
    "entities": [{"start": 0, "end": 4, "label": "LOC"}],
    "several": {"topic": "weather"},
}


class PredictOptions(Body):
    budget: str | None = Field(
        None,
        max_length=30,
        description='The time from arrival to reply, such as "50ms". An answer that it cuts short '
        "has `stopped_early`.",
    )
    method: Literal["single", "fast", "base", "vote", "local", "top", "all"] = "single"
    k: int | None = Field(None, ge=1, le=MAX_NEIGHBOURS, description="The number of neighbours.")
    evidence: int = Field(5, ge=0, le=MAX_EVIDENCE, description="Examples to show for an answer.")
    max_error: float | None = Field(
        None, gt=0, lt=1, description="Withhold answers, to keep wrong ones below this share."
    )
    where: dict[str, Any] | None = Field(
        None, max_length=20, description="Answer from the examples whose `meta` has these values."
    )
    labels: listed(Label, min_length=1) | None = Field(  # type: ignore[valid-type]
        None, description="Choose among these labels alone."
    )
    top_labels: int | None = Field(
        None, ge=1, description="Scores to give: by default all, or 10 of over 200."
    )
    dry_run: bool = Field(False, description="Ask no teacher, and leave this out of the traffic.")


class MapRequest(Body):
    inputs: listed(  # type: ignore[valid-type]
        _either(str, list[float], (str, list), "a word or a vector"),
        description="Words of the source, or new vectors.",
        examples=[["house"]],
    )
    k: int = Field(5, ge=1, le=MAX_EVIDENCE, description="Labels to give for each input.")
    unseen_only: bool = Field(False, description="Bar the labels that have a training pair.")


class LabelRequest(Signed):
    name: str = Field(examples=["weather"])
    description: str | None = Field(None, description="What the label's inputs are about.")


class RefitRequest(Signed):
    backup: Annotated[bool, Field(description="Keep the old base, so that this can be undone.")] = (
        True
    )


def _sample(schema: Schema) -> Any:
    return [0.5] * (schema.width or 0) if schema.kind == "vector" else _SAMPLES[schema.kind]


def predict_request(schema: Schema) -> type[PredictOptions]:
    inputs = listed(_INPUTS[schema.kind], examples=[[_sample(schema)]])
    fields: dict[str, Any] = {"inputs": (inputs, ...)}
    if schema.task == "several":
        rates = _either(float, dict[str, float], (int, float, dict), "a share, or one by output")
        described = f"{PredictOptions.model_fields['max_error'].description} Or one by output."
        fields["max_error"] = rates | None, Field(None, description=described)
    return create_model("PredictRequest", __base__=PredictOptions, **fields)


def _example_fields(schema: Schema, absent: Any) -> dict[str, Any]:
    """`absent` is what stands for an input or a target that is left out; `...` forbids that."""
    target, pair = TARGET_FIELDS[schema.task], schema.kind == "pair"
    value = str if pair else _INPUTS[schema.kind], absent
    fields: dict[str, Any] = dict.fromkeys(INPUT_FIELDS[schema.kind], value)
    alias = AliasChoices(target, "label")
    fields[target] = TARGETS[schema.task], Field(absent, validation_alias=alias)
    fields["meta"] = dict[str, Any] | None, Field(None, description="Kept with the example.")
    if schema.kind == "image":
        fields["name"] = str | None, Field(None, description="What the image is shown as.")
    if schema.task == "entities":
        fields["partial"] = bool, Field(False, description="Unmarked words teach nothing.")
    return fields


def add_request(schema: Schema) -> type[Body]:
    fields, names = _example_fields(schema, ...), INPUT_FIELDS[schema.kind]
    fields["key"] = Label | None, Field(None, description="Your own id. A known one is updated.")
    if schema.time_column:
        fields[TIME] = str | float | None, Field(None, description="ISO 8601, or Unix seconds.")
    sample = dict(zip(names, _sample(schema) if names[1:] else [_sample(schema)], strict=True))
    examples = listed(
        create_model("NewExample", __base__=Body, **fields),
        min_length=1,
        examples=[[sample | {TARGET_FIELDS[schema.task]: _SAMPLES[schema.task]}]],
    )
    dry = Field(False, description="Store nothing, and say what would change.", examples=[True])
    drawn = Field(False, description="They are a random sample, and so measure the live accuracy.")
    return create_model(
        "AddRequest",
        __base__=Signed,
        examples=(examples, ...),
        random=(bool, drawn),
        dry_run=(bool, dry),
    )


def edit_request(schema: Schema) -> type[Body]:
    version = Whole, Field(description="As it was when you read the example.", examples=[0])
    fields = _example_fields(schema, None)
    return create_model("EditRequest", __base__=Signed, version=version, **fields)
