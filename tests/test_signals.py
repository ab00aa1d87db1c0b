"""The caller's signal handlers, as the system sees them. Each test has a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

CASES = Path(__file__).parent.parent / "scripts/cases"
OPENING = """
import ctypes, os, signal, threading, time

def handlers():
    actions = {number: ctypes.create_string_buffer(512) for number in signal.valid_signals()}
    for number, action in actions.items():
        ctypes.CDLL(None).sigaction(number, None, action)
    found = {number: ctypes.c_void_p.from_buffer(action).value for number, action in actions.items()}
    return found, signal.pthread_sigmask(signal.SIG_BLOCK, [])

def on_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    return thread

stops = []
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: stops.append("terminated"))
before = handlers()
"""
REMESHING = """
import numpy as np, pyvista
from mmgpy._mmgpy import MmgMeshS
from flows import parallel  # MPI's thread is one more to which a signal could go
from flows.signals import sheltered

sphere, started = pyvista.Icosphere(nsub=3), threading.Event()
mesh = MmgMeshS(sphere.points.astype(float), sphere.regular_faces.astype(np.int32))

def remesh():
    started.set()
    mesh.remesh(hmax=0.03, verbose=-1)

def send(number):
    started.wait()
    time.sleep(0.1)
    os.kill(os.getpid(), number)
"""


def run(code):
    ended = subprocess.run([sys.executable, "-c", OPENING + code], capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.mark.parametrize("call", ["solve()", "on_a_thread(solve).join()"])
def test_imports_and_a_solve_leave_the_handlers_and_a_closed_pipe_is_an_exception(call):
    run(f"""
import dataclasses, flows
rows = []

def solve():
    for name in flows.__all__:
        getattr(flows, name)
    case = dataclasses.replace(flows.load_case({str(CASES / "ball2.toml")!r}), epsilon=[0.1], methods=["perimeter"])
    rows.extend(flows.solve(case).solutions)

{call}
assert len(rows) == 2 and handlers() == before
reader, writer = os.pipe()
os.close(reader)
try:
    os.write(writer, b"x")
except BrokenPipeError:
    pass
""")


@pytest.mark.parametrize("call", ["sheltered(remesh)", "on_a_thread(lambda: sheltered(remesh)).join()"])
def test_stops_during_a_remeshing_reach_the_callers_handlers(call):
    run(f"""{REMESHING}
on_a_thread(lambda: (send(signal.SIGTERM), send(signal.SIGINT)))
try:
    {call}
    time.sleep(60)
except KeyboardInterrupt:
    stops.append("interrupted")
assert stops == ["terminated", "interrupted"]
assert sheltered(lambda: 7) == 7 and handlers() == before
""")


def test_a_sheltered_call_passes_its_exception_on():
    from flows.signals import sheltered

    with pytest.raises(ZeroDivisionError):
        sheltered(lambda: 1 / 0)


def test_ctrl_c_while_a_solve_remeshes_a_surface_is_a_keyboard_interrupt():
    run(f"""
import dataclasses, flows
case = dataclasses.replace(flows.load_case({str(CASES / "ball3.toml")!r}), epsilon=[0.1], methods=["flow"])

def interrupt_once_the_handler_is_taken():
    while handlers()[0][signal.SIGINT] == before[0][signal.SIGINT]:
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=interrupt_once_the_handler_is_taken, daemon=True).start()
try:
    flows.solve(case)
except KeyboardInterrupt:
    stops.append("interrupted")
assert stops == ["interrupted"] and handlers() == before
assert flows.solve(case).solutions[1].status == "ok" and handlers() == before
""")
