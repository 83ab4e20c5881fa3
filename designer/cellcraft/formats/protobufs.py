"""Protobuf message classes for the few fields of a format that are needed."""

import functools
from typing import Any


@functools.cache
def message_class(schema: str, name: str) -> Any:
    """`schema` reads `Graph: name string 1, node* Node 2; Node: …`, where a star means repeated."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="schema.proto")
    for declaration in schema.split(";"):
        title, _, fields = declaration.partition(":")
        message = file.message_type.add(name=title.strip())
        for label, kind, number in map(str.split, fields.split(",")):
            field = message.field.add(name=label.rstrip("*"), number=int(number))
            field.label = field.LABEL_REPEATED if label.endswith("*") else field.LABEL_OPTIONAL
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type_name = kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
