"""Prints how many pixels of an X screen are cyan and magenta, as the test kernel `mark_left_half` paints them.

usage: count_marks.py FILE.xwd
"""

import struct
import sys
from collections import Counter
from pathlib import Path

CYAN, MAGENTA = 0x00FFFF, 0xFF00FF
COLOUR_BYTES = 12

dump = Path(sys.argv[1]).read_bytes()
header = struct.unpack_from(">20I", dump)
pixels = Counter(pixel & 0xFFFFFF for pixel in memoryview(dump[header[0] + header[19] * COLOUR_BYTES :]).cast("I"))
print(pixels[CYAN], pixels[MAGENTA])
