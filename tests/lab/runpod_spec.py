"""Checks an exchange against RunPod's OpenAPI description."""

import json
import re

from jsonschema import Draft202012Validator

PAGING = {"cursor", "limit"}  # newer than the description


class Spec:
    def __init__(self, path):
        self.document = json.loads(path.read_text())

    def resolve(self, node):
        if "$ref" not in node:
            return node
        kind, name = node["$ref"].split("/")[2:]
        return self.document["components"][kind][name]

    def faults(self, schema, value):
        validator = Draft202012Validator({"allOf": [schema], "components": self.document["components"]})
        return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]

    def operation(self, request):
        for template, methods in self.document["paths"].items():
            if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), request.path):
                return methods[request.method.lower()]
        raise KeyError(request.path)

    def request_faults(self, request):
        operation = self.operation(request)
        parameters = {item["name"]: item["schema"] for item in map(self.resolve, operation.get("parameters", []))}
        faults = [f"unknown parameter {name}" for name in request.query.keys() - parameters.keys() - PAGING]
        for name in request.query.keys() & parameters.keys():
            read = {"array": lambda text: text.split(","), "integer": int, "boolean": json.loads}
            faults += self.faults(parameters[name], read.get(parameters[name].get("type"), str)(request.query[name]))
        if "requestBody" in operation:
            return faults + self.faults(operation["requestBody"]["content"]["application/json"]["schema"], request.body)
        return faults + ["a body where none is taken"] * (request.body is not None)

    def reply_faults(self, request, status, body):
        responses = self.operation(request)["responses"]
        content = self.resolve(responses.get(str(status), responses["default"])).get("content", {})
        schemas = [media["schema"] for kind, media in content.items() if "json" in kind]
        return self.faults(schemas[0], body) if schemas else []
