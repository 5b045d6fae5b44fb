"""Holds the GitHub stand-in to GitHub's own description of its REST API.

github_api.json is an extract of that description (MIT licence, copyright GitHub), as the npm package
@octokit/openapi carries it. To make it again:

    npm install --prefix .cache/openapi @octokit/openapi
    python -m tests.support.github_api .cache/openapi/node_modules/@octokit/openapi
"""

import json
import sys
from functools import cache
from pathlib import Path

from jsonschema import Draft4Validator

EXTRACT = Path(__file__).with_suffix(".json")
OPERATIONS = (
    "GET /user",
    "GET /repos/{owner}/{repo}/issues/{issue_number}/comments",
    "POST /repos/{owner}/{repo}/issues/{issue_number}/comments",
    "PATCH /repos/{owner}/{repo}/issues/comments/{comment_id}",
    "DELETE /repos/{owner}/{repo}/issues/comments/{comment_id}",
    "GET /repos/{owner}/{repo}/pulls",
    "POST /repos/{owner}/{repo}/pulls",
    "GET /repos/{owner}/{repo}/pulls/{pull_number}",
    "PATCH /repos/{owner}/{repo}/pulls/{pull_number}",
    "GET /repos/{owner}/{repo}/pulls/{pull_number}/reviews",
    "GET /repos/{owner}/{repo}/collaborators/{username}/permission",
)
_KEPT = ("type", "required", "enum", "minItems", "maxItems", "maxLength")
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@cache
def _extract():
    return json.loads(EXTRACT.read_text(encoding="utf-8"))


def problems(operation, part, body):
    """What is wrong with a body. `part` is "request", or the status of a reply."""
    schemas = _extract()["operations"][operation]
    if str(part) not in schemas:
        return [f"{operation} has no {part}"]
    validator = Draft4Validator({**schemas[str(part)], "definitions": _extract()["definitions"]})
    return [f"{operation} {part} {error.json_path}: {error.message}" for error in validator.iter_errors(body)]


def filled(operation, status, body):
    """The reply, with a blank for each required field that the stand-in has no use for."""
    return _fill(_extract()["operations"][operation][str(status)], body)


def _fill(schema, given):
    if "$ref" in schema:
        return _fill(_extract()["definitions"][schema["$ref"].rpartition("/")[2]], given)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return None if given is None and {"type": "null"} in choices else _fill(choices[0], given)
    if isinstance(given, list):
        return [_fill(schema["items"], each) for each in given]
    if schema.get("type") == "object":
        given, known = given or {}, schema.get("properties", {})
        # A name that GitHub does not have is a KeyError.
        return {name: _fill(known[name], given.get(name)) for name in (*schema.get("required", ()), *given)}
    if given is not None or not schema:
        return given
    if schema.get("format") == "date-time":
        return "2026-01-01T00:00:00Z"
    return schema["enum"][0] if "enum" in schema else _BLANKS[schema["type"]]


class _Extractor:
    def __init__(self, description):
        self.description = description
        self.definitions = {}

    def operation(self, name):
        method, path = name.split()
        described = self.description["paths"][path][method.lower()]
        replies = {status: reply for status, reply in described["responses"].items() if status < "300"}
        parts = {"request": described.get("requestBody", {}), **replies}
        return {
            part: self.schema(body.get("content", {}).get("application/json", {}).get("schema", {}))
            for part, body in parts.items()
        }

    def schema(self, node):
        """As JSON Schema, without the prose."""
        if "$ref" in node:
            name = node["$ref"].rpartition("/")[2]
            if name not in self.definitions:
                self.definitions[name] = {}
                self.definitions[name] = self.schema(self.description["components"]["schemas"][name])
            return {"$ref": f"#/definitions/{name}"}
        bare = {key: node[key] for key in _KEPT if key in node}
        bare |= {"format": "date-time"} if node.get("format") == "date-time" else {}
        bare |= {key: list(map(self.schema, node[key])) for key in ("anyOf", "oneOf", "allOf") if key in node}
        if node.get("additionalProperties") is False:
            bare["additionalProperties"] = False
        if "items" in node:
            bare["items"] = self.schema(node["items"])
        if "properties" in node:
            bare["properties"] = {name: self.schema(each) for name, each in node["properties"].items()}
        return {"anyOf": [bare, {"type": "null"}]} if node.get("nullable") else bare


def _write_extract(package):
    version = json.loads((package / "package.json").read_bytes())["version"]
    extractor = _Extractor(json.loads((package / "generated/api.github.com.json").read_bytes()))
    operations = {name: extractor.operation(name) for name in OPERATIONS}
    credit = (
        f"From GitHub's REST API description (MIT licence, copyright GitHub), in @octokit/openapi {version}"
    )

    def section(entries):
        return ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in sorted(entries.items()))

    EXTRACT.write_text(
        f'{{"credit": {json.dumps(credit)},\n"operations": {{\n{section(operations)}\n}},\n'
        f'"definitions": {{\n{section(extractor.definitions)}\n}}}}\n',
        encoding="utf-8",
    )


if __name__ == "__main__":
    _write_extract(Path(sys.argv[1]))
