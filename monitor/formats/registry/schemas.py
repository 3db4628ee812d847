"""Asking the registry. One that fails stops the stream, so that no message is set aside for its fault."""

import logging
from typing import NamedTuple

from confluent_kafka.schema_registry import RuleKind, RuleMode, Schema, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.serde import SchemaId

from monitor.errors import MonitorError, OutageError
from monitor.settings.input import RegistrySettings
from monitor.settings.secrets import revealed

log = logging.getLogger(__name__)

_REFUSED = (401, 403)
_NOT_FOUND = (40401, 40402, 40403)  # The registry's codes for an unknown subject, version and schema.
_LARGEST_ID = 2**31 - 1


class Definition(NamedTuple):
    language: str
    text: str
    """For Protobuf, the file's descriptor in base64."""
    references: dict[str, str]
    """The texts by name, each after those that it refers to."""


def name_of(schema_id: SchemaId) -> str:
    return f"schema {schema_id.guid or schema_id.id}"


class Schemas:
    def __init__(self, settings: RegistrySettings) -> None:
        if not settings.url:
            raise MonitorError("Avro and Protobuf messages need the Schema Registry's address: set input.registry.url")
        ours = {"url": settings.url, "timeout": 5, "max.retries": 1, "ssl.ca.location": settings.ca_file}
        ours["basic.auth.user.info"] = settings.user_info and settings.user_info.get_secret_value()
        theirs = {name.replace("_", "."): value for name, value in revealed(settings.options).items()}
        try:
            self._client = SchemaRegistryClient({name: value for name, value in ours.items() if value} | theirs)
        except OSError as error:
            raise MonitorError(f"input.registry: cannot load ca_file, or a certificate in options: {error}") from None
        except TypeError, ValueError:  # Its text may repeat the address, with a password.
            raise MonitorError(
                "input.registry: url must be http(s)://host:port, user_info user:password, "
                f"and options settings of SchemaRegistryClient (it has {', '.join(theirs) or 'none'})"
            ) from None

    def find(self, schema_id: SchemaId) -> Definition | None:
        """None if the registry lacks the schema, or one that it refers to."""
        if (schema_id.id or 0) > _LARGEST_ID:
            return None
        try:
            schema, form = self._fetch(schema_id, None), None
            if schema.schema_type == "PROTOBUF":
                schema = self._fetch(schema_id, form := "serialized")
            references: dict[str, str] = {}
            if schema.schema_type != "JSON":
                self._gather(schema, form, references)
        except Exception as error:  # The HTTP library's errors have no base class that is ours to import.
            cause = getattr(error, "http_status_code", type(error).__name__)
            # A registry from before GUIDs has no such page, and so no code of its own for it.
            if isinstance(error, SchemaRegistryError) and (
                error.error_code in _NOT_FOUND or (schema_id.guid and cause == 404)
            ):
                return None
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                cause = "its certificate is not trusted"
            failure = MonitorError if cause in _REFUSED else OutageError
            raise failure(f"the Schema Registry failed ({cause}): check input.registry") from None
        _check_rules(name_of(schema_id), schema)
        return Definition(schema.schema_type or "AVRO", schema.schema_str or "", references)

    def _fetch(self, schema_id: SchemaId, form: str | None) -> Schema:
        # The caches do not tell one form of a schema from another.
        self._client.clear_caches()  # type: ignore[no-untyped-call]
        if schema_id.id is None:
            return self._client.get_schema_by_guid(str(schema_id.guid), form)
        return self._client.get_schema(schema_id.id, fmt=form)

    def _gather(self, schema: Schema, form: str | None, found: dict[str, str]) -> None:
        for reference in schema.references or ():
            if reference.name and reference.subject and reference.version and reference.name not in found:
                inner = self._client.get_version(reference.subject, reference.version, True, form).schema
                self._gather(inner, form, found)
                found[reference.name] = inner.schema_str or ""


def _check_rules(name: str, schema: Schema) -> None:
    """No rule of a data contract is run, and that must not go unnoticed where one changes what is read."""
    if not (rules := schema.rule_set):
        return
    if rules.encoding_rules:
        raise MonitorError(f"{name} encrypts or encodes whole messages by a rule, which the monitor cannot undo")
    for rule in rules.domain_rules or ():
        if rule.kind == RuleKind.TRANSFORM and rule.mode != RuleMode.WRITE and not rule.disabled:
            log.warning("%s: its rule %s (%s) is not run, so map no field that it changes", name, rule.name, rule.type)
