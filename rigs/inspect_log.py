"""Write a log of one sample as Inspect packs it, with Zstandard: inspect_log.py FILE SCORE."""

import json
import sys

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

file, score = sys.argv[1:]
sample = {"id": "refund-late", "epoch": 1, "scores": {"match": {"value": score}}}
with zipfile.ZipFile(file, "w", zipfile.ZIP_ZSTANDARD) as log:
    log.writestr("header.json", json.dumps({"status": "success", "eval": {}}))
    log.writestr("samples/refund-late_epoch_1.json", json.dumps(sample))
