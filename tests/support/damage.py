"""Hypothesis strategies that damage a sound file."""

from hypothesis import strategies as st

_LENGTHS = st.sampled_from([b"\x7f\xff\xff\xff", b"\xff\xff\xff\xff", b"\x80\0\0\0", b"\0\0\0\0", b"\x04\0\0\0"])


@st.composite
def damaged(draw, data):
    """`data` with a few stretches overwritten, inserted or removed, and perhaps cut short."""
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        new = draw(_LENGTHS | st.binary(max_size=6))
        data = data[:at] + new + data[at + draw(st.sampled_from([len(new), len(new), 0, 9])) :]
    return data[: draw(st.none() | st.integers(0, len(data)))]
