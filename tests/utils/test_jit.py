import shutil

from tests.support import python

CODE = """
import numpy as np
from online_lr.features.functions import _log
_log(np.ones(1), result := np.empty(1))
print(result[0], len(_log.made.stats.cache_hits))
"""


def test_compiled_code_is_cached_and_a_damaged_or_unwritable_cache_does_no_harm(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert [python(CODE, **cache) for _ in range(2)] == ["0.0 0\n", "0.0 1\n"]
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(b"")
    assert [python(CODE, **cache) for _ in range(2)] == ["0.0 0\n", "0.0 1\n"]
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    only_there = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    assert python(CODE, **cache, **only_there) == "0.0 0\n"
