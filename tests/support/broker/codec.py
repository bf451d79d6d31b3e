"""AMQP messages as bytes and as sections. Proton's own Message class loses too much of them."""

from dataclasses import dataclass

from proton import Data, Described, ulong

HEADER, DELIVERY_ANNOTATIONS, ANNOTATIONS, PROPERTIES, APPLICATION, DATA, SEQUENCE, VALUE, FOOTER = range(0x70, 0x79)
MESSAGE_ID, SUBJECT, CORRELATION_ID, GROUP_ID = 0, 3, 5, 10

# Proton hands out binary as a view, which cannot be a map's key and does not outlive its decoder.
Data.get_mappings[Data.BINARY] = lambda data: bytes(data.get_binary())


def encode(sections):
    data = Data()
    for code, value in sections.items():
        data.put_object(Described(ulong(code), value))
    return bytes(data.encode())


@dataclass(frozen=True)
class Content:
    sections: dict
    """Those that come before the body, by their codes."""
    body: list
    tail: bytes
    """The body and the footer as they arrived."""

    @classmethod
    def decode(cls, encoded):
        sections, body, tail = {}, [], b""
        while encoded:
            data = Data()
            size = data.decode(encoded)
            data.rewind()
            data.next()
            section = data.get_object()
            if section.descriptor < DATA:
                sections[int(section.descriptor)] = section.value
            else:
                tail = tail or encoded
                body += [section.value] if section.descriptor != FOOTER else []
            encoded = encoded[size:]
        return cls(sections, body, tail)

    def field(self, index):
        fields = self.sections.get(PROPERTIES, [])
        return fields[index] if index < len(fields) else None

    @property
    def application(self):
        return self.sections.get(APPLICATION) or {}

    def unbatched(self):
        """Proton hides the transfer's format, so a batch is known by its parts, which each begin like a message."""
        if self.body and all(isinstance(part, bytes) and part.startswith(b"\x00\x53") for part in self.body):
            return [Content.decode(part) for part in self.body]
        return [self]
