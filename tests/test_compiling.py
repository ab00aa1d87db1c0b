"""The cache of compiled kernels."""

import shutil
import subprocess
import sys

from shapes import ROOT

HEAD = "from flows.compiling import compiled\n"
CALLER = HEAD + "from flows.inner import (\n    inner,\n)\n@compiled()\ndef outer(): return inner()\n"
CALLEE = HEAD + "from flows import numbers\n@compiled()\ndef inner(): return {} * numbers.FACTOR\n"
PROGRAM = "from flows.outer import outer; print(outer(), sum(outer.stats.cache_hits.values()))"


def test_a_change_in_another_file_compiles_a_kernel_again(tmp_path):
    package = tmp_path / "flows"
    package.mkdir()
    shutil.copy(ROOT / "flows" / "compiling.py", package)

    def value_and_hits(**sources):
        for name, source in sources.items():
            (package / f"{name}.py").write_text(source)
        done = subprocess.run([sys.executable, "-B", "-c", PROGRAM], cwd=tmp_path, capture_output=True, check=True)
        return tuple(map(int, done.stdout.split()))

    assert value_and_hits(__init__="", outer=CALLER, inner=CALLEE.format(1), numbers="FACTOR = 2") == (2, 0)
    assert value_and_hits(unrelated="") == (2, 1)
    assert value_and_hits(inner=CALLEE.format(3)) == (6, 0)
    assert value_and_hits(numbers="FACTOR = 5") == (15, 0)
