"""Recordings that our writer would never make, put together as docs/recording-format.md says."""
import ctypes
import struct

RUN, MODULE, FUNCTION, OPERATIONS, TIME_LOWS, TIME_HIGHS, COSTS, DETAILS, _, OUTCOME = range(1, 11)
RETURN, _, ENTER_WITH_DETAILS, _, SAMPLE, _, OPEN_TRACK, RENAME_TRACK, END_TRACK = (
    bytes([code]) for code in range(9))
ENTER = bytes([16])
LONGEST_TEXT = 16 << 10

zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_compress.restype = ctypes.c_size_t
xxhash = ctypes.CDLL("libxxhash.so.0")
xxhash.XXH32.restype = ctypes.c_uint32


def varint(number):
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7f | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def sized(content):
    return varint(len(content)) + content


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + sized(value)


def track_names(program=b"", thread=b""):
    return field(3, program) + field(4, thread)


def track_entry(serial, events=0, stack=b""):
    return sized(field(1, serial) + field(5, events) + field(6, stack))


def payload(operations=b"", details=b"", names=b""):
    """A block's payload in which no time passes. It has the function f, and then `names`."""
    zeros = bytes(len(operations))
    return b"".join([field(RUN, b""), field(MODULE, b""), field(FUNCTION, field(1, b"f")), names,
                     field(OPERATIONS, operations), field(DETAILS, details),
                     *(field(column, zeros) for column in (TIME_LOWS, TIME_HIGHS, COSTS))])


def block(content, sequence):
    def checksum(data):
        return xxhash.XXH32(data, ctypes.c_size_t(len(data)), 0)

    room = ctypes.create_string_buffer(len(content) + 1024)
    size = zstd.ZSTD_compress(room, ctypes.c_size_t(len(room)), content,
                              ctypes.c_size_t(len(content)), 1)
    packed = room[:size]
    header = struct.pack("<8sHHIIII", b"\x89BGRPH\r\n", 1, 1, sequence, size, len(content),
                         checksum(packed))
    return header + struct.pack("<I", checksum(header)) + packed


def write(payloads, path="bpftrace-graph.data"):
    """Write a block for each payload, and one with the outcome. Return the size of the file."""
    with open(path, "wb") as file:
        sequence = 0
        for sequence, content in enumerate(payloads, 1):
            file.write(block(content, sequence))
        file.write(block(payload() + field(OUTCOME, b""), sequence + 1))
        return file.tell()
