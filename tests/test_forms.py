import os
import subprocess
import sys

COMPILE = """
import basix.ufl, ufl
from flows.fem.forms import compile_form
mesh = ufl.Mesh(basix.ufl.element("Lagrange", "interval", 1, shape=(1,)))
print(compile_form(1 * ufl.dx(mesh)).ufcx_form.rank)
"""


def test_processes_share_a_cache_that_a_killed_compile_left(tmp_path):
    def start():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.Popen([sys.executable, "-c", COMPILE], env=environment, stdout=subprocess.PIPE, text=True)

    assert start().communicate()[0] == "0\n"
    # A kill leaves the source, perhaps part of the library, and no mark of completion.
    (mark,) = tmp_path.rglob("*.c.cached")
    mark.unlink()
    next(tmp_path.rglob("*.so")).write_bytes(b"cut short")
    assert [process.communicate()[0] for process in (start(), start())] == ["0\n", "0\n"]
    assert mark.exists()
