"""The tests for the stack that the guest runs, or those that are named."""

from stacks.guest import IWARP
from tools.harness import main

OWN = ["iwarp"] if IWARP else ["roce_failures", "roce_wire", "roce_mesh"]
main([f"stacks.test_{name}" for name in ["interop", "modes", "failures", *OWN]])
