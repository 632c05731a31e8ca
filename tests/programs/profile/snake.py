"""Encodes, matches, sorts and compresses for as many seconds as its argument says."""
import json
import os
import re
import sys
import time
import zlib

end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    text = json.dumps([{"number": i, "square": str(i * i)} for i in range(2000)])
    sorted(re.findall(r"\d+", text), key=lambda digits: -int(digits))
    json.loads(zlib.decompress(zlib.compress(text.encode())))
    for _ in range(5):
        os.listdir("/usr/bin")
