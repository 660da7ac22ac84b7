"""Parsing and writing libFM (`target index:value`) and libffm (`target field:index:value`) text."""

import math

import numpy as np

from recsys.kernels.jit import Array, inline, kernel, u8

OK, BAD_TARGET, BAD_FEATURE, BAD_VALUE, TOO_LARGE = range(5)
TENS = 10.0 ** np.arange(23)  # all exact
_NEWLINE, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _COLON = b"\n #+-.0:"


@inline
def _digits(text: Array, at: int) -> tuple[int, int]:
    """(value, position after it). Too many digits give a value past every limit."""
    value = 0
    while u8(text[at] - _ZERO) < 10:
        value = min(value, 1 << 58) * 10 + (text[at] - _ZERO)
        at += 1
    return value, at


@inline
def _number(text: Array, at: int, tens: Array) -> tuple[float, int]:
    """(value, position after it). The value is NaN unless a number runs up to a blank or `#`."""
    negative = text[at] == _MINUS
    at += negative or text[at] == _PLUS
    mantissa = exponent = digits = 0
    fraction = False
    while True:
        digit = u8(text[at] - _ZERO)
        if digit < 10:
            digits += 1
            if mantissa < 10**17:
                mantissa, exponent = mantissa * 10 + digit, exponent - fraction
            else:
                exponent += not fraction
        elif text[at] == _POINT and not fraction:
            fraction = True
        else:
            break
        at += 1
    if text[at] | 32 == ord("e"):
        sign = -1 if text[at + 1] == _MINUS else 1
        first = at + 1 + (sign < 0 or text[at + 1] == _PLUS)
        power, at = _digits(text, first)
        exponent += sign * min(power, 999)
        digits *= at > first
    value = float(mantissa)
    while exponent and value and value < 1e300:
        step = min(abs(exponent), 22)
        value, exponent = (
            (value * tens[step], exponent - step) if exponent > 0 else (value / tens[step], exponent + step)
        )
    ended = text[at] <= _SPACE or text[at] == _HASH
    return (-value if negative else value) if digits and ended else math.nan, at


@kernel
def parse(text: Array, fielded: bool, shift: int, largest: float, tens: Array, y: Array, indptr: Array, keys: Array,
          values: Array) -> tuple[int, int, int]:  # fmt: skip
    """Read text that ends with a newline; returns (rows, OK or the first fault, its position).

    A row with no target gets NaN. y and indptr need room for every line, and keys and values for
    every colon, or every second one if `fielded`. A key is field << shift | index, and zero values are left out.
    """
    at = rows = count = 0
    while at < len(text):
        target, tokens = math.nan, 0
        while True:
            while text[at] <= _SPACE and text[at] != _NEWLINE:
                at += 1
            if text[at] == _NEWLINE or text[at] == _HASH:
                break
            token, tokens = at, tokens + 1
            key, at = _digits(text, at)
            if at == token or text[at] != _COLON:
                if tokens == 1:
                    target, at = _number(text, token, tens)
                    if not abs(target) <= largest:
                        return rows, BAD_TARGET, token
                    continue
                if text[token] != ord("q") or text[token + 1] != ord("i") or text[token + 2] != ord("d"):
                    return rows, BAD_FEATURE, token
                while text[at] > _SPACE:  # svmlight's query id
                    at += 1
                continue
            field = 0
            if fielded:
                field, first = key, at + 1
                key, at = _digits(text, first)
                if at == first or text[at] != _COLON:
                    return rows, BAD_FEATURE, token
            if key >> shift or field >> (63 - shift):
                return rows, TOO_LARGE, token
            value, at = _number(text, at + 1, tens)
            if not abs(value) <= largest:
                return rows, BAD_FEATURE if text[at] == _COLON else BAD_VALUE, token
            keys[count], values[count] = field << shift | key, value
            count += values[count] != 0
        while text[at] != _NEWLINE:
            at += 1
        at += 1
        if tokens:
            y[rows], indptr[rows + 1] = target, count
            rows += 1
    return rows, OK, at
