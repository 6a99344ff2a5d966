"""Compiled validation of one JSON message, which records the tokens at the nodes of a `PathTree`.

The text must be valid UTF-8. A NUL byte, which is invalid everywhere in JSON, must follow each
message, so that no loop needs a bounds check. `PADDING` must follow the last one.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamts.connectors.fields import MAX_DEPTH
from streamts.connectors.text_parsers import (
    MINUS,
    PLUS,
    POINT,
    REJECTED,
    ZERO,
    get_byte,
    parse_digits,
)
from streamts.connectors.websocket.fast_path.path_tree import (
    END_CHILD,
    FIRST_CHILD,
    INDEX,
    IS_PER_ITEM,
    NAME_PREFIX,
    NAME_SIZE,
    NAME_START,
    OBJECT,
    OFF_PATH,
    ROOT,
    SCALAR,
    TYPE,
    WILDCARD,
    PathTree,
)
from streamts.kernels.arrays import Bytes, IntMatrix
from streamts.kernels.compiler.pointers import get_data_address, load_word
from streamts.kernels.jit import inline, jit_optsize, kernel
from streamts.kernels.record import WORD_BYTES

PADDING = bytes(7)  # the text is read eight bytes at a time
STACK_SHAPE = MAX_DEPTH, 3
QUOTE, BACKSLASH, COMMA, COLON, SPACE, CLOSE_BRACE, LOWER_E, LOWER_U = b'"\\,: }eu'
CASE_BIT = 0x20  # setting it converts a letter to lowercase, and "[" to "{"
WHITESPACE_BITS = sum(1 << byte for byte in b" \t\r\n")
TRUE, FALSE, NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
ESCAPED_BYTES, HEX_DIGITS = (
    np.isin(np.arange(256), [*allowed]) for allowed in (b'"\\/bfnrt', b"0123456789abcdefABCDEF")
)
EACH_BYTE = np.uint64(0x0101_0101_0101_0101)
MAX_NUMBER_SIZE = 100  # with an exponent of two digits, such a number cannot overflow


@kernel
def scan_message(
    tree: PathTree, text: Bytes, start: int, end: int, stack: IntMatrix, spans: IntMatrix
) -> int:
    """Return the number of items that the wildcard matches, or `REJECTED`.

    Set `spans[item, node]` to the span of each node's token, or to 0 if it is absent. Items count
    from 1, and row 0 has the nodes outside them.
    """
    nodes, cursor, node, item_count = tree.nodes, _skip_whitespace(text, start), ROOT, 0
    # The innermost container: its node, its closing bracket, and the index of its current member.
    depth, parent, closer, index = 0, OFF_PATH, 0, 0
    _clear_row(spans, 0)
    while True:
        value_start, byte = cursor, get_byte(text, cursor)
        is_container = byte | CASE_BIT == OBJECT
        cursor = cursor + 1 if is_container else _skip_scalar(text, cursor)
        if cursor == REJECTED or (is_container and depth == MAX_DEPTH):
            return REJECTED
        if node != OFF_PATH:
            item = item_count * get_entry(nodes, node, IS_PER_ITEM)
            is_repeated = get_entry(spans, item, node) != 0
            if is_repeated or get_entry(nodes, node, TYPE) != (byte if is_container else SCALAR):
                return REJECTED
            spans[np.uint64(item), np.uint64(node)] = value_start << 32 | cursor
        cursor, has_member = _skip_whitespace(text, cursor), False
        if is_container:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = parent, closer, index
            depth, parent, closer, index = depth + 1, node, byte + 2, -1
            has_member = get_byte(text, cursor) != closer

        while not has_member:
            if depth == 0:
                return item_count if cursor == end else REJECTED
            if get_byte(text, cursor) == COMMA:
                has_member = True
            elif get_byte(text, cursor) == closer:
                depth -= 1
                parent, closer, index = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            else:
                return REJECTED
            cursor = _skip_whitespace(text, cursor + 1)

        if closer == CLOSE_BRACE:
            cursor, node = _read_name(tree, parent, text, cursor)
            if cursor == REJECTED:
                return REJECTED
        else:
            index += 1
            node = _find_item(nodes, parent, index)
            if node != OFF_PATH and get_entry(nodes, node, INDEX) == WILDCARD:
                item_count += 1
                if item_count == len(spans):
                    return REJECTED
                _clear_row(spans, item_count)


@inline
def split_span(span: int) -> tuple[int, int]:
    """Return the start and end offsets of a token."""
    return span >> 32, span & 0xFFFF_FFFF


@inline
def get_entry(matrix: IntMatrix, row: int, column: int) -> int:
    """Return `matrix[row, column]`, without numba's test for negative indices."""
    return matrix[np.uint64(row), np.uint64(column)]


@inline
def _clear_row(spans: IntMatrix, item: int) -> None:
    for node in range(spans.shape[1]):
        spans[item, node] = 0


@inline
def _read_name(tree: PathTree, parent: int, text: Bytes, cursor: int) -> tuple[int, int]:
    """Return the offset of the value of the member at `cursor`, and its node."""
    if get_byte(text, cursor) != QUOTE:
        return REJECTED, OFF_PATH
    start, nodes, names = cursor + 1, tree.nodes, tree.names
    size = _find_special_byte(text, start) - start
    is_plain = get_byte(text, start + size) == QUOTE
    cursor = start + size + 1 if is_plain else _skip_escapes(text, start + size)
    if cursor == REJECTED or not (is_plain or parent == OFF_PATH):
        return REJECTED, OFF_PATH  # an escaped name may equal one in the tree
    cursor = _skip_whitespace(text, cursor)
    if get_byte(text, cursor) != COLON:
        return REJECTED, OFF_PATH
    cursor = _skip_whitespace(text, cursor + 1)
    prefix = load_word(get_data_address(text) + start, 0)
    if size < WORD_BYTES:
        prefix &= (1 << 8 * size) - 1
    for node in range(get_entry(nodes, parent, FIRST_CHILD), get_entry(nodes, parent, END_CHILD)):
        if get_entry(nodes, node, NAME_PREFIX) == prefix:
            if get_entry(nodes, node, NAME_SIZE) != size:
                continue
            name_start, i = get_entry(nodes, node, NAME_START), WORD_BYTES
            while i < size and get_byte(names, name_start + i) == get_byte(text, start + i):
                i += 1
            if i >= size:
                return cursor, node
    return cursor, OFF_PATH


@inline
def _find_item(nodes: IntMatrix, parent: int, index: int) -> int:
    for node in range(get_entry(nodes, parent, FIRST_CHILD), get_entry(nodes, parent, END_CHILD)):
        if get_entry(nodes, node, INDEX) == index or get_entry(nodes, node, INDEX) == WILDCARD:
            return node
    return OFF_PATH


@inline
def _skip_whitespace(text: Bytes, cursor: int) -> int:
    while get_byte(text, cursor) <= SPACE and WHITESPACE_BITS >> get_byte(text, cursor) & 1:
        cursor += 1
    return cursor


@inline
def _skip_scalar(text: Bytes, cursor: int) -> int:
    """Return the end of the string, literal or number at `cursor`."""
    if get_byte(text, cursor) == QUOTE:
        cursor = _find_special_byte(text, cursor + 1)
        return cursor + 1 if get_byte(text, cursor) == QUOTE else _skip_escapes(text, cursor)
    word = load_word(get_data_address(text) + cursor, 0)
    if word & 0xFFFF_FFFF == TRUE or word & 0xFFFF_FFFF == NULL:
        return cursor + 4
    return cursor + 5 if word & 0xFF_FFFF_FFFF == FALSE else _skip_number(text, cursor)


@inline
def _skip_number(text: Bytes, start: int) -> int:
    first = start + (get_byte(text, start) == MINUS)
    cursor, _ = parse_digits(text, first, 0)
    is_valid = cursor == first + 1 or (cursor > first and get_byte(text, first) != ZERO)
    if get_byte(text, cursor) == POINT:
        first = cursor + 1
        cursor, _ = parse_digits(text, first, 0)
        is_valid &= cursor > first
    if get_byte(text, cursor) | CASE_BIT == LOWER_E:
        sign = get_byte(text, cursor + 1)
        first = cursor + 1 + ((sign == PLUS) | (sign == MINUS))
        cursor, _ = parse_digits(text, first, 0)
        is_valid &= first < cursor <= first + 2
    return cursor if is_valid and cursor - start <= MAX_NUMBER_SIZE else REJECTED


@inline
def _find_special_byte(text: Bytes, cursor: int) -> int:
    """Return the offset of the next quote, backslash or control character."""
    while True:
        word = np.uint64(load_word(get_data_address(text) + cursor, 0))
        flags = (
            _flag_bytes_below(word, SPACE)
            | _flag_bytes_below(word ^ EACH_BYTE * np.uint64(QUOTE), 1)
            | _flag_bytes_below(word ^ EACH_BYTE * np.uint64(BACKSLASH), 1)
        )
        if flags:
            return cursor + (np.int64(trailing_zeros(flags)) >> 3)  # type: ignore[return-value]
        cursor += 8


@inline
def _flag_bytes_below(word: np.uint64, limit: int) -> np.uint64:
    """Set the top bit of the first byte of `word` that is below `limit`, and of no earlier one."""
    return (word - EACH_BYTE * np.uint64(limit)) & ~word & EACH_BYTE * np.uint64(0x80)


@jit_optsize
def _skip_escapes(text: Bytes, cursor: int) -> int:
    """Return the end of the string that has a special byte at `cursor`."""
    while get_byte(text, cursor) == BACKSLASH:
        if get_byte(text, cursor + 1) == LOWER_U:
            for i in range(cursor + 2, cursor + 6):
                if not HEX_DIGITS[get_byte(text, i)]:
                    return REJECTED
            is_high = get_byte(text, cursor + 2) | CASE_BIT == ord("d")
            if is_high and get_byte(text, cursor + 3) >= ord("8"):
                return REJECTED  # a surrogate, which is valid only in a pair
        elif not ESCAPED_BYTES[get_byte(text, cursor + 1)]:
            return REJECTED
        cursor = _find_special_byte(text, cursor + 2)
    return cursor + 1 if get_byte(text, cursor) == QUOTE else REJECTED
