"""Wording that results and their views share."""


def counted(count: int, noun: str) -> str:
    """`1 epoch`, `1,200 epochs`"""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
