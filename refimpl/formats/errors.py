"""What a parser raises. Messages never quote znode contents."""


class FormatError(ValueError):
    """The bytes are not what the format allows."""


class Truncated(FormatError):
    """The bytes end in the middle of a record. It reaches at least to the position `needed`, where that is known."""

    def __init__(self, message: str, needed: int = 0) -> None:
        super().__init__(message)
        self.needed = needed


class Foreign(FormatError):
    """The file is not of this format at all."""


class BadChecksum(FormatError):
    """A stored checksum does not match the bytes that it covers."""


class TooLarge(FormatError):
    """A length or an expansion is past our limit, which lies far above real use."""
