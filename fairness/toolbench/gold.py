"""A gold action's parameters against its tool's JSON Schema. No `$ref` is ever fetched."""

from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from fairpipe.fairness.core.errors import DataError, listed

_MAY_ADD_PROPERTIES = {
    "additionalProperties",
    "patternProperties",
    "unevaluatedProperties",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "dependentSchemas",
}


def without_placeholders(value: Any) -> Any:
    """The value without nulls, blank strings and empty containers, or None if nothing is left."""
    if isinstance(value, dict):
        cleaned = {key: without_placeholders(item) for key, item in value.items()}
        return {key: item for key, item in cleaned.items() if item is not None} or None
    if isinstance(value, list):
        return [item for item in map(without_placeholders, value) if item is not None] or None
    return None if isinstance(value, str) and not value.strip() else value


def with_literals(parameters: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """A copy that has each required field that can only be one string."""
    filled = dict(parameters)
    for name in schema.get("required", ()):
        if isinstance(field := schema.get("properties", {}).get(name), dict):
            allowed = [field["const"]] if "const" in field else field.get("enum", ())
            if len(allowed) == 1 and isinstance(allowed[0], str):
                filled.setdefault(name, allowed[0])
    return filled


def schema_problem(parameters: dict[str, Any], schema: dict[str, Any]) -> str | None:
    """What is wrong, starting with its path below the parameters."""
    # An empty registry of our own: jsonschema's default one downloads what it lacks.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(parameters))
    except (Unresolvable, RecursionError):
        return ": the tool's schema has a '$ref' that leads nowhere"
    if error:
        return f"{error.json_path[1:]}: {error.message[:200]}"
    # JSON Schema allows undeclared fields by default, but no model could know to send one.
    declared = [*schema.get("properties", ()), *schema.get("required", ())]
    unknown = [name for name in parameters if name not in declared]
    if unknown and "properties" in schema and _MAY_ADD_PROPERTIES.isdisjoint(schema):
        return f": the tool has no parameter {listed(unknown)}"
    return None


def check_schema(schema: Any, place: str) -> None:
    """Refuse what is not the JSON Schema of an object, or refers to anything outside itself."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise DataError(f'{place} is not the JSON Schema of an object. Give it "type": "object".')
    if not isinstance(schema.get("$schema", ""), str):
        raise DataError(f"{place}.$schema is not text. Remove it.")
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise DataError(
            f"{place}{error.json_path[1:]} is not valid JSON Schema: {error.message[:200]}. Fix it there."
        ) from None
    except RecursionError:
        raise DataError(f"{place} is nested too deeply. Flatten it.") from None
    resource = Resource.from_contents(schema, default_specification=DRAFT202012)
    _check_references(resource, Registry().resolver_with_root(resource), place)


def _check_references(resource: Any, resolver: Any, place: str) -> None:
    if isinstance(resource.contents, dict) and (address := resource.contents.get("$ref")):
        try:
            resolver.lookup(address)
        except Unresolvable:
            raise DataError(
                f"{place} has the '$ref' {listed([address])}, which is not in that schema, and nothing is "
                "fetched. Put the definition under '$defs'."
            ) from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner), place)
